"""Reject a gate or a task's change, or dismiss an escalation."""

import argparse

from reconciler.cli.session import add_fingerprint_option, decide, open_workspace, words_given
from reconciler.controllers.requests import Decide
from reconciler.workspace.approvers import current_approver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--note", default="", metavar="TEXT", help="why; a retry is told all of it")
    add_fingerprint_option(parser)


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        by, note = current_approver(reconciler.context), words_given(args.note)
        request = Decide(args.id, by, approved=False, note=note, fingerprint=args.fingerprint)
        # The tick brings the work to its end, so that `retry` can follow at once.
        decide(args, reconciler, request, tick=True)
