"""Show the product at work in a scratch workspace. It needs no key and no network."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from reconciler.cli.output import say
from reconciler.errors import Refused

_PROJECT = Path(__file__).parents[1] / "demo_project"
_RECONCILE = [sys.executable, "-m", "reconciler"]
_EXPECTED = {
    "greeting": ("done", 2),
    "farewell": ("awaiting_approval", 1),
    "tidy-docs": ("escalated", 1),
    "try-it": ("done", 1),
}
"""Each step's state, and how often its agent was started."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="a new folder; default: a temporary one")


def run(args: argparse.Namespace) -> None:
    root = _set_up(args.folder)
    _narrate("Three tasks go to two agents, each with the paths that they may change.")
    _show(root, "cat", "pipelines/overnight.yaml")

    _narrate("Start the run, and kill the reconciler while the agents are at work.")
    _start_and_kill(root)

    _narrate("The next reconciler adopts them. One agent also deletes a scheduled job, which is outside its scope.")
    _show(root, "reconcile", "watch", "--until-idle")

    _narrate("The other agent has a question. It holds no slot while it waits, and goes on with the answer.")
    _show(root, "reconcile", "status")
    _show(root, "reconcile", "answer", "overnight-1.greeting", "polite")
    _show(root, "reconcile", "watch", "--until-idle")

    _narrate(
        "In the morning, the change that its own test proves has landed. One with no test asks, though it passes. "
        "The third waits on its branch, and the job is still there."
    )
    _show(root, "reconcile", "digest")
    _show(root, "git", "--no-pager", "log", "--oneline", "--decorate", "--all", "--graph")
    _show(root, "cat", "ops/backup.cron")

    _confirm(root)
    _narrate("The kill made no agent start twice. Look around:")
    for command in ("show overnight-1.greeting", "diff overnight-1.farewell", "show overnight-1.tidy-docs", "audit"):
        say(f"  {sys.argv[0] if Path(sys.argv[0]).name == 'reconcile' else 'reconcile'} -C {root} {command}")


def _set_up(folder: str | None) -> Path:
    if folder and os.path.lexists(folder):
        raise Refused(f"{folder} exists already; name a new folder")
    root = Path(folder or tempfile.mkdtemp(prefix="reconcile-demo-")).resolve()
    shutil.copytree(_PROJECT, root, dirs_exist_ok=True)
    (root / ".gitignore").write_text("/state/\n/memory/\n/results.xml\n")
    for arguments in (
        ["init", "--quiet", "--initial-branch=main"],
        ["config", "user.name", "Demo"],
        ["config", "user.email", "demo@example.invalid"],
        ["add", "."],
        ["commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", "Start the project"],
    ):
        subprocess.run(["git", *arguments], cwd=root, check=True)
    return root


def _narrate(text: str) -> None:
    say("\n", (text, "bold"))


def _prompt(*words: str) -> None:
    say((f"$ {' '.join(words)}", "dim"))
    sys.stdout.flush()


def _show(root: Path, program: str, *arguments: str) -> None:
    _prompt(program, *arguments)
    if subprocess.run([*(_RECONCILE if program == "reconcile" else [program]), *arguments], cwd=root).returncode:
        raise Refused(f"the demo failed at `{program} {' '.join(arguments)}`; its workspace is {root}")


def _task(root: Path, step: str) -> dict[str, object]:
    shown = subprocess.run([*_RECONCILE, "show", f"overnight-1.{step}", "--json"], cwd=root, capture_output=True)
    return {} if shown.returncode else json.loads(shown.stdout)


def _start_and_kill(root: Path) -> None:
    _prompt("reconcile run overnight --wait &")
    with subprocess.Popen([*_RECONCILE, "run", "overnight", "--wait"], cwd=root, stdout=subprocess.DEVNULL) as first:
        while first.poll() is None and _task(root, "tidy-docs").get("state") != "running":
            pass
        _prompt(f"kill -9 {first.pid}")
        first.kill()


def _confirm(root: Path) -> None:
    for step, (state, attempts) in _EXPECTED.items():
        task = _task(root, step)
        if (task.get("state"), task.get("attempt")) != (state, attempts):
            raise Refused(f"the demo went wrong: {step} should be {state} at attempt {attempts}, and is {task}")
