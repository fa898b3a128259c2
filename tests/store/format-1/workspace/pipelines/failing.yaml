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
- id: bad
  target_team: script
  run:
  - sh
  - -c
  - echo bad >> trace; test -e go
- id: next
  target_team: script
  run:
  - sh
  - -c
  - echo next >> trace; true
  depends_on: bad
