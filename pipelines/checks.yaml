# yaml-language-server: $schema=../schemas/pipeline.schema.json
schema_version: 1
description: This project's own checks. It uses commands only, so it needs no key.
token_budget: 1
blast_radius: step
allowed_teams: [script]

gates:
  - {id: committed, check: [git, diff, --quiet, HEAD]}

steps:
  - {id: lint, target_team: script, run: [make, lint]}
  - {id: test, target_team: script, run: [make, test], depends_on: [lint], timeout_minutes: 20}
