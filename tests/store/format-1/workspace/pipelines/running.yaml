schema_version: 1
token_budget: 100000
blast_radius: step
allowed_teams:
- script
- dev
gates:
- id: open
  check:
  - 'true'
steps:
- id: slow
  target_team: script
  run:
  - sh
  - -c
  - echo slow >> trace; test -e go || sleep 600
- id: next
  target_team: script
  run:
  - sh
  - -c
  - echo next >> trace; true
  depends_on: slow
