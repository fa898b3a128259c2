"""Approve a gate (<run>.<gate>) or a task's change, or widen the scope of a task that was escalated for it."""

import argparse

from reconciler.cli.session import add_allow_option, add_fingerprint_option, decide
from reconciler.controllers.people.widening import Widen
from reconciler.controllers.requests import Decide


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID")
    add_allow_option(parser)
    parser.add_argument(
        "--without-edits", action="store_true", help="land what was checked, although it has been edited by hand since"
    )
    add_fingerprint_option(parser)


def run(args: argparse.Namespace) -> None:
    names = dict.fromkeys(args.ids)
    if args.allow:
        decide(args, *(Widen(name, tuple(args.allow)) for name in names))
    else:
        decide(args, *(Decide(name, approved=True, without_edits=args.without_edits) for name in names))
