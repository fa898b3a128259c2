"""Start nothing new. What is running goes on."""

import argparse

from reconciler.cli.session import decide
from reconciler.controllers.requests import Pause


def run(args: argparse.Namespace) -> None:
    decide(args, Pause())
