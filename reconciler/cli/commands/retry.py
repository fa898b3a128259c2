"""Give a run or task that ended badly another go. Steps that succeeded are not run again."""

import argparse

from reconciler.cli.session import (
    add_allow_option,
    add_waive_option,
    decide,
    waivers_given,
    words_given,
)
from reconciler.controllers.people.widening import with_wider_scope
from reconciler.controllers.retry import Retry


def tokens(text: str) -> int:
    if not 0 < (number := int(text.replace(",", ""))) <= 10**15:
        raise ValueError(text)
    return number


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--note", default="", metavar="TEXT", help="for every later attempt; - reads standard input")
    parser.add_argument("--checks-only", action="store_true", help="run the checks again on the work, with no agent")
    parser.add_argument("--budget", type=tokens, metavar="N", help="a new limit for the task's or its run's tokens")
    parser.add_argument("--team", help="give the task to another team")
    add_allow_option(parser)
    add_waive_option(parser)


def run(args: argparse.Namespace) -> None:
    request = Retry(args.id, words_given(args.note), args.budget, waivers_given(args), args.team, args.checks_only)
    decide(args, with_wider_scope(request, args.id, args.allow))
