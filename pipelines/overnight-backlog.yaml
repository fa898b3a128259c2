# yaml-language-server: $schema=../schemas/pipeline.schema.json
schema_version: 1
description: Three items from BACKLOG.md each night. Small changes land, and the rest wait for you in the morning.
# triggers:
#   - {schedule: "0 23 * * mon-fri", catch_up: none}
token_budget: 800_000
blast_radius: step # One hard item does not cost the others.
allowed_teams: [dev1, dev2]

gates:
  - {id: has-backlog, check: [grep, -q, '^- \[ \]', BACKLOG.md]}

steps:
  - id: choose
    target_team: dev2
    task_file: templates/choose-from-backlog.md
    inject_context: {source: pipelines/templates/backlog-rules.md}
    token_estimate: 50_000
    allow_empty: true
    # Only this step ticks items. Three changes to neighbouring lines would conflict.
    allowed_resources: {paths: [BACKLOG.md], merge_policy: auto}
    verify: []

  - &item
    id: first
    target_team: dev1
    depends_on: [choose]
    task_desc: Do the first item that the report of the step `choose` lists. If it lists none, change nothing.
    inject_context: {source: pipelines/templates/backlog-rules.md}
    token_estimate: 200_000
    timeout_minutes: 90
    allow_empty: true
    allowed_resources:
      paths: [reconciler/, tests/, docs/]
      ttl_hours: 72 # Friday's work can still be approved on Monday.
    review: {team: dev2}

  - <<: *item
    id: second
    task_desc: Do the second item that the report of the step `choose` lists. If it lists fewer, change nothing.

  - <<: *item
    id: third
    task_desc: Do the third item that the report of the step `choose` lists. If it lists fewer, change nothing.
