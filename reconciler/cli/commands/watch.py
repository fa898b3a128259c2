"""Tick on every change and deadline, until interrupted."""

import argparse
import contextlib

from reconciler.cli.output import complain, print_json
from reconciler.cli.progress import narrating
from reconciler.cli.session import complainer, open_workspace
from reconciler.core.mutation import Move
from reconciler.engine import loop
from reconciler.engine.planner import Plan
from reconciler.merge.model.change import Change, ChangeState
from reconciler.tasks.model.queues import has_open_work


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--until-idle", action="store_true", help="end when only people or distant deadlines are left")


def run(args: argparse.Namespace) -> None:
    actions: list[Move] = []
    with open_workspace(args) as reconciler:
        tell = complainer(reconciler)
        if reconciler.look().records.has(Change, (ChangeState.DRAFT,)):  # Jobs follow as soon as an agent ends.
            reconciler.context.launcher.get_ready(for_own_jobs=True)
        with contextlib.suppress(KeyboardInterrupt), narrating(reconciler, lambda _: True, quiet=args.json) as narrate:

            def note(plan: Plan) -> None:
                if args.json:
                    actions.extend(plan.actions)
                narrate()
                tell()

            loop.watch(reconciler, note, until_idle=args.until_idle, on_trouble=tell)
        if has_open_work(reconciler.look().records):
            complain(("Some work has not ended. `reconcile status` says what it waits for.", "yellow"))
    if args.json:
        print_json({"actions": actions})
