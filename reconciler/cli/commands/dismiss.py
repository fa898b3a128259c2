"""Take a failure or an escalation off "Needs you". It stops nothing, and `retry` still works."""

import argparse

from reconciler.cli.session import decide
from reconciler.controllers.dismissal import Dismiss


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="a task or gate, or a run for all of its failures")


def run(args: argparse.Namespace) -> None:
    decide(args, *map(Dismiss, args.ids))
