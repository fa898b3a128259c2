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
- id: a
  target_team: script
  run:
  - sh
  - -c
  - 'echo a >> trace; echo ''{"tokens": 7, "summary": "끝", "followups": ["배포하기"]}''
    > $RECONCILE_RESULT'
triggers:
- event: never-*.done
