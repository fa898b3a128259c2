schema_version: 1
token_budget: 100_000
blast_radius: step
allowed_teams: [dev1, dev2, script]

gates:
  - {id: green, check: [sh, test.sh]}

steps:
  - id: greeting
    target_team: dev1
    task_desc: Let app/greet.sh greet in Korean too.
    allowed_resources: {paths: [app/, tests/]}

  - id: farewell
    target_team: dev2
    task_desc: Add app/farewell.sh, which says goodbye.
    allowed_resources: {paths: [app/, tests/]}

  - id: tidy-docs
    target_team: dev2
    task_desc: Tidy up the documentation.
    allowed_resources: {paths: [docs/]}

  - id: try-it
    target_team: script
    depends_on: [greeting]
    run: [sh, app/greet.sh, ko]
