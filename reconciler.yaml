# yaml-language-server: $schema=schemas/reconciler.schema.json
# This checkout is a workspace too. The pipelines under pipelines/ are examples that use these teams.
repository:
  branch: main
  verify: [[make, test]]
teams:
  # In the sandbox, `make test` installs its dependencies from these hosts.
  script: {slots: 4, hosts: [pypi.org, files.pythonhosted.org]}
  dev1: {agent: claude, fallback: dev2, hosts: [pypi.org, files.pythonhosted.org]}
  dev2: {agent: codex, hosts: [pypi.org, files.pythonhosted.org]}
  marketing: {agent: claude}
