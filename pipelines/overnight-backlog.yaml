# yaml-language-server: $schema=../schemas/pipeline.schema.json
schema_version: 1
description: An agent splits a goal into tasks, you approve the plan once, and the night does the rest.
# triggers:
#   - {schedule: "0 18 * * mon-fri", catch_up: none} # In time to look at the plan before you leave.
token_budget: 800_000
blast_radius: step # One hard task costs only those that depend on it.
allowed_teams: [dev1, dev2]
params:
  goal: the open items of BACKLOG.md # reconcile run overnight-backlog --param goal='...'

gates:
  - {id: builds, check: [make, lint]}

steps:
  - id: plan
    target_team: dev2
    task_file: templates/plan-the-night.md
    token_estimate: 50_000
    review: {team: dev2} # Of each task's change.
    spawns:
      teams: [dev1]
      max_tasks: 8
      allowed_resources:
        paths: [reconciler/, tests/, docs/]
        merge_policy: tiered # Small changes land, and the rest wait for you in the morning.
        ttl_hours: 72 # Friday's work can still be approved on Monday.
