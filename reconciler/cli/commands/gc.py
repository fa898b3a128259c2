"""Prune finished work, logs and history past limits.retention_days, and resolved promises.

What needs a person, unmerged work and other people's files stay, and no id becomes free again.
"""

import argparse
import math

import msgspec

from reconciler.cli.output import at_work, print_json, say
from reconciler.cli.session import open_door, open_workspace
from reconciler.config.guards.text import count
from reconciler.core.workspace import Prune
from reconciler.merge.handlers.old_branches import sweep_branches
from reconciler.people.controllers.promises import PrunePromises
from reconciler.people.model.promise import Promise, PromiseState
from reconciler.store.gc import prune_and_list_branches
from reconciler.tasks.controllers.retention import DAY_S


def _days(text: str) -> float:
    try:
        days = float(text.removesuffix("d"))
    except ValueError:
        days = math.nan
    if not 0 <= days < math.inf:
        raise argparse.ArgumentTypeError(f"write a number of days, such as 7 or 0.5, not {text!r}")
    return days


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--older-than", type=_days, metavar="DAYS", help="in place of limits.retention_days")
    parser.add_argument(
        "--branches", action="store_true", help="also remove the branches of old work that was rejected"
    )
    parser.add_argument("--dry-run", action="store_true", help="count what would go, and remove nothing")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler, at_work("Going through the finished work"):
        world = reconciler.look()
        if reconciler.settings_error and args.older_than is None:
            raise reconciler.settings_error
        days = world.settings.limits.retention_days if args.older_than is None else args.older_than
        promises = world.records.count(Promise, PromiseState.RESOLVED)
        job = Prune(key="gc", before=world.now - days * DAY_S, dry_run=args.dry_run)
        pruned, rejected = prune_and_list_branches(reconciler.context.store, job)
        branches = sweep_branches(reconciler.context.layout, rejected, remove=args.branches, dry_run=args.dry_run)
        pruned = msgspec.structs.replace(pruned, kept=(*pruned.kept, *branches.kept))
        if promises and not args.dry_run:  # This writes, so on a full disk it must come second.
            promises = open_door(reconciler).submit(PrunePromises())
    if args.json:
        print_json(msgspec.structs.asdict(pruned) | {"promises": promises, "branches": branches.found})
        return
    if pruned.files or promises:
        say(
            "Would prune " if args.dry_run else "Pruned ",
            f"{count(pruned.runs, 'run')}, {count(pruned.tasks, 'task')} and {count(promises, 'resolved promise')}: ",
            f"{count(pruned.files, 'file')}, {pruned.bytes / 2**20:,.1f} MiB.",
        )
    else:
        say(f"There is nothing to prune that is older than {days:g} {'day' if days == 1 else 'days'}.")
    if listed := ", ".join(branches.found):
        if args.branches:
            say("Would remove" if args.dry_run else "Removed", f" the branches of rejected work: {listed}.")
        else:
            say(f"`reconcile gc --branches` removes these branches of work that was rejected: {listed}.")
    for reason in pruned.kept:
        say(("Kept ", "yellow"), reason)
