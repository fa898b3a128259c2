"""Give a run or task that ended badly another go. Steps that succeeded are not run again."""

import argparse

from reconciler.cli.session import add_waive_option, decide, open_workspace, waivers_given
from reconciler.controllers.requests import Retry
from reconciler.workspace.approvers import user_name


def tokens(text: str) -> int:
    if not 0 < (number := int(text.replace(",", ""))) <= 10**15:
        raise ValueError(text)
    return number


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--note", default="", metavar="TEXT", help="added to the agent's prompt")
    parser.add_argument("--budget", type=tokens, metavar="N", help="a new limit for the task's or its run's tokens")
    parser.add_argument("--team", help="give the task to another team")
    add_waive_option(parser)


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        waivers = waivers_given(args, reconciler.context)
        decide(args, reconciler, Retry(args.id, user_name(), args.note, args.budget, waivers, args.team))
