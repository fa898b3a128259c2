- id: reconcile-validate
  name: reconcile validate
  description: Check reconciler.yaml, the pipelines and their templates.
  entry: reconcile validate
  language: python
  files: ^(reconciler\.yaml|pipelines/.*)$
  pass_filenames: false
