repository:
  branch: main
  verify: [[sh, test.sh]]
teams:
  # A script stands in for the agents, so the demo needs no key. For a real one, write {agent: claude}.
  dev1: {command: [sh, agents/scripted.sh], prices: {input: 3, output: 15}}
  dev2: {command: [sh, agents/scripted.sh], prices: {input: 3, output: 15}}
  script: {}
