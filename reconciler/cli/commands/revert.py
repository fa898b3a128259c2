"""Take a landed change back, through the queue and the checks. The command is the approval."""

import argparse

from reconciler.cli.session import decide, open_workspace
from reconciler.controllers.people.reverts import RevertTask
from reconciler.workspace.approvers import current_approver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        decide(args, reconciler, RevertTask(args.task, current_approver(reconciler.context)))
