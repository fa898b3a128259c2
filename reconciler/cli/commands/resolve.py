"""Close a task that was done some other way. It is done, and its dependants go on."""

import argparse

from reconciler.api.decisions import commit_on_target
from reconciler.cli.session import decide, open_workspace
from reconciler.controllers.people.takeover import Resolve
from reconciler.workspace.approvers import current_approver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("--commit", metavar="SHA", help="the commit on the target that did it")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        by = current_approver(reconciler.context)
        commit = None if args.commit is None else commit_on_target(reconciler, args.task, args.commit)
        decide(args, reconciler, Resolve(args.task, by, commit), tick=True)
