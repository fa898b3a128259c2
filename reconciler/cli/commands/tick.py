"""One tick: move everything that can move. It is what `reconcile` alone does."""

import argparse

from reconciler.cli.actions import show_actions, show_plan, show_what_follows
from reconciler.cli.output import at_work, print_json, say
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
    from reconciler.api.preview import preview

    with at_work("Working out what would follow"):
        found = preview(reconciler)
    ahead, held_back = found.forecast, found.if_driver_enabled
    complainer(reconciler)()
    if args.json:
        story = {"actions": ahead.next_pass, "then": ahead.later_actions, "effects": ahead.effects}
        print_json(story | ({"if_driver_enabled": held_back} if held_back else {}))
    else:
        show_plan(ahead.next_pass)
        show_what_follows(ahead)
        if held_back:
            say("\n", ("If pickup.driver_enabled were on, it would also do this:", "bold"))
            show_actions(held_back)
        if found.remark:
            say("\n", found.remark)
    return 3 if args.check and ahead.next_pass else 0
