# yaml-language-server: $schema=schemas/reconciler.schema.json
# This checkout is a workspace too. The pipelines under pipelines/ are examples that use these teams.
repository:
  branch: main
  verify: [[make, test]]
teams:
  script: {slots: 4}
  dev1: {agent: claude, fallback: dev2}
  dev2: {agent: codex}
  marketing: {agent: claude}
