"""The report of the night: what needs you, what landed, and what failed and why."""

import argparse

from reconciler.cli.output import at_work, print_json, say
from reconciler.cli.session import open_workspace
from reconciler.core.reason import Reason
from reconciler.errors import Refused
from reconciler.people.controllers.attention import Need, needs_you
from reconciler.people.controllers.held_tickets import held_tickets
from reconciler.people.controllers.notifications.digest_text import days_since, digest_text, usage_by_team
from reconciler.people.controllers.promises import open_promises, promise_json
from reconciler.people.handlers.recap import make_recap
from reconciler.people.model.messaging import MakeRecap, RecapItem
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.model.usage import Usage

_HOURS_MAX = 31 * 24


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hours", type=float, default=24, metavar="N", help="how far to look back (default: 24)")


def run(args: argparse.Namespace) -> None:
    if not 0 < args.hours <= _HOURS_MAX:
        raise Refused(f"--hours is more than 0 and at most {_HOURS_MAX}")
    with open_workspace(args) as reconciler:
        world = reconciler.look()
        since = world.now - args.hours * 3600
        with at_work("Reading the finished work"):
            recap = make_recap(reconciler.context, MakeRecap(key="", since=since, until=world.now))
        if not args.json:
            say(digest_text(world, since, recap))
            return
        days = days_since(world, since)
        print_json(
            {
                "since": local_time(world, since).isoformat(timespec="seconds"),
                "needs_you": [_need(need) for need in needs_you(world)],
                "landed": [_landed(item) for item in recap.landed.items],
                "others_done": recap.others_done,
                "failed": [_ended(item, f"{item.state}, {item.reason}") for item in recap.failed.items],
                "rejected": [_ended(item, item.reason) for item in recap.rejected.items],
                "cancelled": [_ended(item, item.reason) for item in recap.cancelled.items],
                "reverts": [_landed(item) for item in recap.reverts.items],
                "held_back": held_tickets(world),
                "tokens": {day.id: day.usage.tokens for day in days},
                "by_team": {team: _spent(usage) for team, usage in usage_by_team(days).items()},
                "promises": [promise_json(world, promise) for promise in open_promises(world)],
            }
        )


def _need(need: Need) -> dict[str, object]:
    """A change has the same `evidence` here as when it has landed, so its lines of text go under `facts`."""
    of_a_change = {"evidence": need.change.data, "files": need.change.files} if need.change else {}
    return need.as_json() | {"facts": need.evidence} | of_a_change


def _landed(item: RecapItem) -> dict[str, object]:
    facts = {"commit": item.commit, "summary": item.summary, "checks": item.checks, "reverted": item.reverted}
    evidence = {"evidence": item.change and item.change.data, "files": item.change.files if item.change else ()}
    return _ended(item, item.reason) | facts | evidence


def _ended(item: RecapItem, reason: Reason | str) -> dict[str, object]:
    return {"id": item.id, "repository": item.repository, "title": item.title, "reason": reason} | _spent(item.usage)


def _spent(usage: Usage) -> dict[str, object]:
    return {
        "tokens": usage.tokens,
        "tokens_estimated": usage.estimated,
        "cost_usd": usage.cost_usd,
        "cost_complete": usage.cost_is_complete,
    }
