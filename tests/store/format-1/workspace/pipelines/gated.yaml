schema_version: 1
token_budget: 100000
blast_radius: step
allowed_teams:
- script
- dev
gates:
- id: ok
  approval: each_run
steps:
- id: a
  target_team: script
  run:
  - sh
  - -c
  - echo a >> trace; true
