"""Stop a run, step or task, and everything that it started."""

import argparse

from reconciler.cli.session import decide, open_workspace
from reconciler.controllers.requests import Cancel
from reconciler.workspace.approvers import user_name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    text = "refuse if it has stopped, or somebody has stepped in, since `show --json` gave this fingerprint"
    parser.add_argument("--fingerprint", metavar="F", help=text)


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        decide(args, reconciler, Cancel(args.id, user_name(), args.fingerprint), tick=True)
