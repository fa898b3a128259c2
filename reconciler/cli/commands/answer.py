"""Answer the question of a task that is awaiting_input. Its agent goes on with the question and the answer."""

import argparse

from reconciler.cli.session import add_allow_option, add_fingerprint_option, decide, words_given
from reconciler.controllers.people.questions import AnswerQuestion
from reconciler.controllers.people.widening import with_wider_scope


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("text", nargs="+", metavar="TEXT", help="the answer; - reads it from standard input")
    add_allow_option(parser)
    add_fingerprint_option(parser)


def run(args: argparse.Namespace) -> None:
    request = AnswerQuestion(args.task, words_given(" ".join(args.text)))
    decide(args, with_wider_scope(request, args.task, args.allow))
