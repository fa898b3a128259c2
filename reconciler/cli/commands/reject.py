"""Reject a gate or a task's change, or dismiss an escalation."""

import argparse

from reconciler.cli.session import decide, open_workspace
from reconciler.controllers.requests import Decide
from reconciler.workspace.approvers import current_approver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--note", default="", metavar="TEXT", help="why, for the record")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        request = Decide(args.id, current_approver(reconciler.context), approved=False, note=args.note)
        # The tick brings the work to its end, so that `retry` can follow at once.
        decide(args, reconciler, request, tick=True)
