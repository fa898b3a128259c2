"""Approve a gate (<run>.<gate>) or a task's change, or widen the scope of a task that was escalated for it."""

import argparse

from reconciler.api.decisions import refuse_if_edited
from reconciler.cli.session import add_allow_option, add_fingerprint_option, decide, open_workspace
from reconciler.controllers.people.widening import Widen
from reconciler.controllers.requests import Decide
from reconciler.workspace.approvers import current_approver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID")
    add_allow_option(parser)
    parser.add_argument(
        "--without-edits", action="store_true", help="land what was checked, although it has been edited by hand since"
    )
    add_fingerprint_option(parser)


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        by, names = current_approver(reconciler.context), list(dict.fromkeys(args.ids))
        if args.allow:
            decide(args, reconciler, *(Widen(name, by, tuple(args.allow), args.fingerprint) for name in names))
            return
        if not args.without_edits:
            for name in names:
                refuse_if_edited(reconciler, name)
        decide(args, reconciler, *(Decide(name, by, approved=True, fingerprint=args.fingerprint) for name in names))
