"""Replays a real project's history as agents' work: `python -m tests.benchmarks.replay REPOSITORY [COUNT [LAST]]`.

Each commit on the first-parent line becomes one task in the sandbox, with the `setup` and `verify` that `init` writes
and the default merge policy. One that asks is approved. What lands must be the project's own tree.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml

from tests.support.project import git

_RECONCILE = (sys.executable, "-m", "reconciler")


def _reconcile(root, *args):
    return subprocess.run([*_RECONCILE, *map(str, args)], cwd=root, capture_output=True, text=True).stdout


def _settled(root, task):
    _reconcile(root, "watch", "--until-idle")
    return json.loads(_reconcile(root, "show", task, "--json"))


def _start(source, first, folder):
    root = folder / "project"
    git(folder, "clone", "-q", "--no-local", source, root)
    git(root, "checkout", "-qB", "replay", first)
    _reconcile(root, "init")
    settings = yaml.safe_load((root / "reconciler.yaml").read_text())
    agent = ["sh", "-c", f'git apply "{folder}/$RECONCILE_TASK.patch"']
    settings["teams"] = {"script": {}, "dev": {"command": agent, "sandbox": "required"}}
    settings["limits"] |= {"attempts_per_step": 1}
    (root / "reconciler.yaml").write_text(yaml.safe_dump(settings))
    return root


def _replay(root, commit):
    """How it went, and why."""
    task, folder = f"c{commit[:8]}", root.parent
    git(root, "diff", "--binary", f"--output={folder / task}.patch", f"{commit}^", commit)
    (folder / f"{task}.md").write_text('---\nallowed_resources: {paths: ["**"]}\n---\n# Apply the patch\n')
    _reconcile(root, "dispatch", folder / f"{task}.md", "--team", "dev")
    shown, outcome = _settled(root, task), "landed"
    reason = shown["reason"]
    if shown["state"] == "awaiting_approval":
        _reconcile(root, "approve", task)
        shown, outcome = _settled(root, task), "asked"
    if shown["state"] != "done" or git(root, "diff", "--stat", commit, "HEAD"):
        git(root, "reset", "-q", "--hard", commit)  # The later ones can still be judged.
        return "WRONG", f"{shown['state']}: {shown['reason']}"
    return outcome, reason


def main(source, count="30", last="HEAD"):
    commits = git(source, "rev-list", "--first-parent", "--reverse", f"--max-count={count}", last).split()
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        root = _start(Path(source).resolve(), f"{commits[0]}^", Path(folder))
        for commit in commits:
            outcome, reason = _replay(root, commit)
            outcomes[outcome] += 1
            print(commit[:8], outcome, reason, flush=True)
    print(dict(outcomes))
    return 1 if outcomes["WRONG"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
