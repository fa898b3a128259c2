"""Take a landed change back, through the queue and the checks. The command is the approval."""

import argparse

from reconciler.cli.session import decide
from reconciler.controllers.people.reverts import RevertTask


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")


def run(args: argparse.Namespace) -> None:
    decide(args, RevertTask(args.task))
