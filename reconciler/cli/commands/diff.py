"""Show a task's change: what an approver is approving, what has landed, or its files so far."""

import argparse

from msgspec.structs import asdict

from reconciler.checks.model.wording import evidence_json
from reconciler.cli.output import at_work, complain, print_json, say_lines
from reconciler.cli.session import open_workspace, scoped_task
from reconciler.core.wording import spoken
from reconciler.merge.handlers.views import diff_since_seen, task_diff
from reconciler.merge.model.change import Change

_STYLES = {"diff ": "bold", "+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("--since-seen", action="store_true", help="only what is new since it was rejected or sent back")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler, at_work("Reading the change"):
        task = scoped_task(reconciler.look(), args.task)
        read = diff_since_seen if args.since_seen else task_diff
        text, change = read(reconciler.context, task), task.change or Change(id=task.id)
    if args.json:
        facts: dict[str, object] = {
            "diffstat": change.diffstat and asdict(change.diffstat),
            "rule": change.rule,
            "checks": task.passed,
        }
        facts["evidence"] = evidence_json(change)
        print_json({"id": task.id, "tree": change.snapshot_tree, **facts, "diff": text})
        return
    if not text:
        complain(f"{task.id} has changed nothing{' since' if args.since_seen else ''}; it is {spoken(task.state)}.")
    say_lines((line, _style_of(line)) for line in text.split("\n")[:-1])


def _style_of(line: str) -> str:
    return _STYLES.get(line[:5]) or _STYLES.get(line[:3]) or _STYLES.get(line[:2]) or _STYLES.get(line[:1], "")
