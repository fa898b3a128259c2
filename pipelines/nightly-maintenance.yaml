# yaml-language-server: $schema=../schemas/pipeline.schema.json
schema_version: 1
description: Formatting lands by itself, corrected documentation when the change is small, and new versions when you say so.
# triggers:
#   - schedule: "30 3 * * *"
token_budget: 200_000
blast_radius: step
allowed_teams: [script, dev2]

gates:
  - {id: green, check: [make, test], timeout_minutes: 20} # Nothing can be verified on a broken branch.

steps:
  - id: format
    target_team: script
    run: [make, format]
    allowed_resources: {paths: ["**/*.py"], merge_policy: auto}

  - id: dependencies
    target_team: script
    run: [make, lock, UPGRADE=--upgrade]
    allowed_resources: {paths: [requirements-dev.lock], merge_policy: manual}

  - id: docs
    target_team: dev2
    task_file: templates/check-docs.md
    allow_empty: true
    allowed_resources: {paths: [README.md, docs/]}
