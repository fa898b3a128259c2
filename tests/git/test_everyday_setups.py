"""Workspaces, reviewers and scripts as people really write them."""

import json
import os
import subprocess
import sys

import pytest

_FAILED = """echo '{"status": "failed", "summary": "no"}' > $RECONCILE_RESULT"""


@pytest.mark.parametrize("command", [["./my-agent"], ["sh", "-e", "my-agent"]])
def test_a_team_s_script_need_not_be_committed(project, ws, command):
    ws.write("my-agent", "#!/bin/sh\necho new > src/n.txt\n")
    (ws.root / "my-agent").chmod(0o755)
    project.team("dev", command=command)
    assert (project.run("")["state"], project.read("src/n.txt")) == ("done", "new")


def test_an_author_cannot_rewrite_its_reviewer(project):
    project.commit({"src/judge.sh": "echo VERDICT: REJECT\n"})
    project.team("judge", command=["sh", "src/judge.sh"])
    task = project.run("echo true > src/judge.sh", review={"team": "judge", "rounds": 1})
    assert (task["state"], project.landings()) == ("failed", [])


@pytest.mark.sampled(0, 3)
@pytest.mark.parametrize(
    "rejection",
    [
        "echo add a line; exit 1",
        "echo REJECTED: add a line",
        """echo '{"verdict": "reject", "why": "add a line"}'""",
        f"echo add a line; {_FAILED}; exit 2",
    ],
)
def test_a_script_s_rejection_reaches_the_author(project, rejection):
    project.team("judge", f"if grep -q 2 src/n.txt; then cat; else {rejection}; fi")
    task = project.run("echo $RECONCILE_ATTEMPT >> src/n.txt", review={"team": "judge"})
    assert (task["state"], project.read("src/n.txt")) == ("done", "1\n2")
    assert "add a line" in project.prompt(2)


def test_a_verify_script_may_end_its_process_group(project):
    script = "trap 'trap : TERM; kill 0' EXIT; sleep 600 &"
    assert project.run("touch src/n.txt", verify=[["sh", "-c", script]])["state"] == "done"


def test_a_job_that_is_always_killed_gives_up_the_turn(project):
    task = project.run("touch src/n.txt", verify=[["sh", "-c", "kill -9 $PPID"]])
    assert (task["state"], project.landings()) == ("blocked", [])
    assert "its job was killed" in task["reason"]


def test_stashing_everything_leaves_the_state_alone(project, ws):
    project.commit({".gitignore": "/reconciler.yaml\n"})
    project.run("touch src/n.txt", "manual")
    project.git("stash", "--include-untracked")
    ws.cli("approve", "t")
    assert (project.settled()["state"], project.landings()) == ("done", ["t"])


def test_the_hook_finds_the_workspace_from_a_clone_that_has_settings(project, ws):
    project.git("add", "--force", "reconciler.yaml")
    project.git("commit", "-qm", "settings")
    clone = project.run("touch src/n.txt", "manual")["workdir"]

    def denies(path):
        call = json.dumps({"tool_name": "Write", "tool_input": {"file_path": path}})
        argv, env = [sys.executable, "-m", "reconciler", "hook", "pre-tool-use"], os.environ | {"RECONCILE_TASK": "t"}
        return "deny" in subprocess.check_output(argv, cwd=clone, env=env, input=call, text=True)

    assert (denies("src/x"), denies("ops/x")) == (False, True)
