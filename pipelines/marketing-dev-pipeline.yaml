# yaml-language-server: $schema=../schemas/pipeline.schema.json
schema_version: 1
description: From a product's name to a landing page. A person approves the copy before anything is built.
token_budget: 600_000
blast_radius: pipeline
allowed_teams: [marketing, dev1, dev2]
params:
  product: agent-reconciler
  audience: developers who run several coding agents

gates:
  - {id: copy-approved, approval: each_run, before: [build]}

steps:
  - id: research
    target_team: marketing
    task_file: templates/research.md
    inject_context: {source: README.md}
    token_estimate: 100_000
    allowed_resources: {paths: [marketing/research/], merge_policy: auto}
    verify: []
    replace_verify: true # No test reads these files.

  - id: copy
    target_team: marketing
    depends_on: [research]
    task_file: templates/copy.md
    token_estimate: 100_000
    allowed_resources: {paths: [marketing/copy/], merge_policy: auto}
    verify: []
    replace_verify: true

  - id: build
    target_team: dev1
    depends_on: [copy]
    task_file: templates/build.md
    timeout_minutes: 90
    token_estimate: 250_000
    allowed_resources: {paths: [site/], forbidden_paths: ["site/legal/**"]}
    review: {team: dev2, rounds: 2}

  - id: review
    target_team: marketing
    depends_on: [copy, build]
    task_file: templates/launch-review.md
    token_estimate: 50_000
    allowed_resources: {paths: []}
