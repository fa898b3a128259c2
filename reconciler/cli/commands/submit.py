"""Hand in a task that you have finished in its workdir or on its branch. It passes the same guard and checks."""

import argparse

from reconciler.cli.session import decide
from reconciler.controllers.people.takeover import Submit


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")


def run(args: argparse.Namespace) -> None:
    decide(args, Submit(args.task))
