"""One tick: move everything that can move. It is what `reconcile` alone does."""

import argparse

from reconciler.cli.actions import show_actions, show_plan, show_what_follows
from reconciler.cli.output import print_json
from reconciler.cli.session import complainer, open_workspace, tick_once
from reconciler.engine.reconciler import Reconciler


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="print the next pass and what follows; write nothing")
    parser.add_argument("--check", action="store_true", help="a dry run that exits 3 if there is something to do")


def run(args: argparse.Namespace) -> int:
    with open_workspace(args) as reconciler:
        if args.dry_run or args.check:
            return _preview(args, reconciler)
        actions = tick_once(reconciler, by="tick")
    if args.json:
        print_json({"actions": actions})
    else:
        show_actions(actions)
    return 0


def _preview(args: argparse.Namespace, reconciler: Reconciler) -> int:
    from reconciler.cli.preview import if_switched_on, show_if_no_epoch, show_if_switched_on
    from reconciler.engine.dry_run import forecast

    ahead, held_back = forecast(reconciler), if_switched_on(reconciler)
    complainer(reconciler)()
    if args.json:
        story = {"actions": ahead.next_pass, "then": ahead.later_actions, "effects": ahead.effects}
        print_json(story | ({"if_driver_enabled": held_back} if held_back else {}))
    else:
        show_plan(ahead.next_pass)
        show_what_follows(ahead)
        show_if_switched_on(held_back)
        show_if_no_epoch(reconciler)
    return 3 if args.check and ahead.next_pass else 0
