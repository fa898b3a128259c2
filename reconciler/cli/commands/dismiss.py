"""Take a failure or an escalation off "Needs you". It stops nothing, and `retry` still works."""

import argparse

from reconciler.cli.session import decide, open_workspace
from reconciler.controllers.dismissal import Dismiss
from reconciler.workspace.approvers import current_person


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="a task or gate, or a run for all of its failures")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        decide(args, reconciler, *(Dismiss(name, current_person()) for name in args.ids), tick=True)
