"""Stop a run, step or task, and everything that it started."""

import argparse

from reconciler.cli.session import decide
from reconciler.controllers.requests import Cancel


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    text = "refuse if it has stopped, or somebody has stepped in, since `show --json` gave this fingerprint"
    parser.add_argument("--fingerprint", metavar="F", help=text)


def run(args: argparse.Namespace) -> None:
    decide(args, Cancel(args.id))
