"""Go on after `pause`."""

import argparse

from reconciler.cli.session import decide, open_workspace
from reconciler.controllers.requests import Pause
from reconciler.workspace.approvers import user_name


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        decide(args, reconciler, Pause(user_name(), paused=False))
