"""Send a waiting change, or an open pull request, back to its agent with a note. The rework returns to you."""

import argparse

from reconciler.cli.session import add_allow_option, add_fingerprint_option, decide, open_workspace, words_given
from reconciler.controllers.people.revision import Revise
from reconciler.controllers.people.widening import with_wider_scope
from reconciler.workspace.approvers import current_approver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("--note", required=True, metavar="TEXT", help="what should differ; - reads standard input")
    add_allow_option(parser)
    add_fingerprint_option(parser)


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        by = current_approver(reconciler.context)
        request = Revise(args.task, by, words_given(args.note), args.fingerprint)
        decide(args, reconciler, with_wider_scope(request, args.task, by, args.allow))
