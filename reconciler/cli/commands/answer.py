"""Answer the question of a task that is awaiting_input. Its agent goes on with the question and the answer."""

import argparse

from reconciler.cli.session import add_allow_option, add_fingerprint_option, decide, open_workspace, words_given
from reconciler.controllers.people.questions import AnswerQuestion
from reconciler.controllers.people.widening import with_wider_scope
from reconciler.workspace.approvers import current_approver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("text", nargs="+", metavar="TEXT", help="the answer; - reads it from standard input")
    add_allow_option(parser)
    add_fingerprint_option(parser)


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        by, text = current_approver(reconciler.context), words_given(" ".join(args.text))
        request = AnswerQuestion(args.task, by, text, args.fingerprint)
        decide(args, reconciler, with_wider_scope(request, args.task, by, args.allow))
