repository:
  branch: main
  verify: [[sh, test.sh]]
  tests: {reports: [results.xml]}
teams:
  # A script stands in for the agents, so the demo needs no key. For a real one, write {agent: claude}.
  # `sandbox: auto` lets that script run where bubblewrap does not work. Leave it out for a real agent.
  dev1: {command: [sh, agents/scripted.sh], sandbox: auto, prices: {input: 3, output: 15}}
  dev2: {command: [sh, agents/scripted.sh], sandbox: auto, slots: 2, prices: {input: 3, output: 15}}
  script: {}
