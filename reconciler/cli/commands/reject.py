"""Reject a gate, a plan or a task's change."""

import argparse

from reconciler.cli.session import add_fingerprint_option, decide, words_given
from reconciler.controllers.requests import Decide


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--note", default="", metavar="TEXT", help="why; a retry is told all of it")
    add_fingerprint_option(parser)


def run(args: argparse.Namespace) -> None:
    decide(args, Decide(args.id, approved=False, note=words_given(args.note)))
