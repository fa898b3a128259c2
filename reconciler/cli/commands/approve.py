"""Approve a gate (<run>.<gate>) or a task's change."""

import argparse

from reconciler.cli.session import decide, open_workspace
from reconciler.controllers.requests import Decide
from reconciler.workspace.approvers import current_approver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        by = current_approver(reconciler.context)
        decide(args, reconciler, *(Decide(name, by, approved=True) for name in dict.fromkeys(args.ids)))
