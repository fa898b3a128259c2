"""Hand in a task that you have finished in its workdir or on its branch. It passes the same guard and checks."""

import argparse

from reconciler.cli.session import decide, open_workspace
from reconciler.controllers.people.takeover import Submit
from reconciler.workspace.approvers import current_approver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        decide(args, reconciler, Submit(args.task, current_approver(reconciler.context)))
