PIPELINE = """\
schema_version: 1
token_budget: 200000
blast_radius: step
allowed_teams: [dev, script]
params: {version: next}
gates:
  - {id: clean, check: [git, status]}
steps:
  - id: draft
    target_team: dev
    task_desc: |
      Write the notes for {{ params.version }}.
      한국어로 작성하세요.
    allowed_resources:
      paths: ["docs/**", "*.{md,txt}"]
      merge_policy: auto
  - id: "2"
    target_team: script
    depends_on: [draft]
    run: [make, publish]
"""
PROMPT = PIPELINE[PIPELINE.index("task_desc") : PIPELINE.index("\n    allowed_resources")]


def edited(old, new, text=PIPELINE):
    assert old in text
    return text.replace(old, new, 1)


def summary(file):
    return [(finding.line, finding.rule) for finding in file.findings]
