"""Go on after `pause`."""

import argparse

from reconciler.cli.session import decide, open_workspace
from reconciler.jobs.approvers import user_name
from reconciler.plan.decisions import Pause


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        decide(args, reconciler, Pause(user_name(), paused=False))
