"""Send a waiting change, or an open pull request, back to its agent with a note. The rework returns to you."""

import argparse

from reconciler.cli.session import add_allow_option, add_fingerprint_option, decide, words_given
from reconciler.controllers.people.revision import Revise
from reconciler.controllers.people.widening import with_wider_scope


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("--note", required=True, metavar="TEXT", help="what should differ; - reads standard input")
    add_allow_option(parser)
    add_fingerprint_option(parser)


def run(args: argparse.Namespace) -> None:
    decide(args, with_wider_scope(Revise(args.task, words_given(args.note)), args.task, args.allow))
