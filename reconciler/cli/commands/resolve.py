"""Close a task that was done some other way. It is done, and its dependants go on."""

import argparse

from reconciler.cli.session import decide
from reconciler.controllers.people.takeover import Resolve


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("--commit", metavar="SHA", help="the commit on the target that did it")


def run(args: argparse.Namespace) -> None:
    decide(args, Resolve(args.task, args.commit))
