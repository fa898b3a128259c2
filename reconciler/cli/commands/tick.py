"""One tick: move everything that can move. It is what `reconcile` alone does."""

import argparse

from reconciler.cli.actions import show_actions, show_plan
from reconciler.cli.output import print_json
from reconciler.cli.preview import if_switched_on, show_if_no_epoch, show_if_switched_on
from reconciler.cli.session import complainer, open_workspace, tick_once


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="print what the next pass would do, and write nothing")
    parser.add_argument("--check", action="store_true", help="a dry run that exits 3 if there is something to do")


def run(args: argparse.Namespace) -> int:
    previewing = args.dry_run or args.check
    with open_workspace(args) as reconciler:
        if previewing:
            actions = reconciler.preview().actions
            held_back = if_switched_on(reconciler)
            complainer(reconciler)()
        else:
            actions, held_back = tick_once(reconciler, by="tick"), []
        if args.json:
            print_json({"actions": actions} | ({"if_driver_enabled": held_back} if held_back else {}))
        elif previewing:
            show_plan(actions)
            show_if_switched_on(held_back)
            show_if_no_epoch(reconciler)
        else:
            show_actions(actions)
    return 3 if args.check and actions else 0
