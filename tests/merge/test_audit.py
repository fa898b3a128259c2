"""`audit` after a person has rewritten the target."""

import os
import subprocess

from tests.support.project import _PERSON

_PRUNE = "git reflog expire --expire=now --all; rm -f .git/ORIG_HEAD; git gc -q --prune=now"
_EDIT_TODO = "GIT_EDITOR=true GIT_SEQUENCE_EDITOR='sed -i {}' git rebase -qi HEAD~{}"
_UNDERNEATH = "git checkout -qb side HEAD~3; echo x >> ops/job.txt; git commit -qam x; git rebase -q side main"

# What is done to a history of a person's commit, `one` and `two`, and the tasks that are then in trouble.
REWRITES = [
    ("git commit -q --amend --no-edit --date=2001-01-01", {}),
    ('git commit -q --amend -m "Better words" -m "$(git log -1 --format=%b)"', {}),
    ("git commit -q --amend -m 'No trailers at all'; echo later > src/two; git commit -qam later", {}),
    (f"{_UNDERNEATH}; git branch -qD side", {}),
    (_EDIT_TODO.format("2s/^pick/squash/", 2), {}),
    (_EDIT_TODO.format("2s/^pick/squash/", 3), {}),
    ("git reset -q --soft HEAD~2; git commit -qm 'All in one'", {}),
    ("git revert --no-edit HEAD; git cherry-pick HEAD~1", {}),
    ("git reset -q --hard HEAD~1", {"two": "no longer on main"}),
    (_EDIT_TODO.format("1d", 2), {"one": "no longer on main"}),
    ("echo more >> src/two; git commit -qa --amend --no-edit", {"two": "differs from"}),
    ('git commit -q --amend -m "$(git log -1 --format=%B | sed s/policy:auto/boss/)"', {"two": "as its approver"}),
    (f"{_UNDERNEATH}; git branch -qD side; {_PRUNE}", {}),
]


def test_ordinary_rewrites_pass_and_lost_or_altered_work_does_not(project, ws):
    project.commit({"src/b.txt": "by a person\n"})
    for name in ("one", "two"):
        project.run(f"echo {name} > src/{name}", name=name)
    landed = project.tip

    for script, expected in REWRITES:
        project.git("reset", "-q", "--hard", landed)
        subprocess.run(["sh", "-ec", script], cwd=ws.root, env=os.environ | _PERSON, check=True, capture_output=True)
        assert project.tip != landed
        found = ws.json("audit", code=int(bool(expected)))["landings"]
        problems = {landing["task"]: landing["problem"] for landing in found if landing["problem"]}
        assert {landing["task"] for landing in found} >= {"one", "two"}, script
        assert problems.keys() == expected.keys(), script
        assert all(expected[name] in problems[name] for name in expected), script

    project.git("reset", "-q", "--hard", "HEAD~1")
    assert "no longer on main" in ws.cli("audit", code=1).out
