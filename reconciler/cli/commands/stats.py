"""What each team and model has landed, lost and cost, and the commonest causes of trouble and findings."""

import argparse

from reconciler.api.stats import stats
from reconciler.api.views import Json, Views
from reconciler.cli.output import Span, at_work, columns, complain, print_json, say, section
from reconciler.cli.session import open_workspace
from reconciler.config.guards.text import count
from reconciler.tasks.model.usage import dollars

_COUNTS = ("tasks", "landed", "first_try", "asked", "rejected", "reverted", "failed")
_LISTED_MAX = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", default="", metavar="TIME", help="12h, 7d, or an ISO 8601 date or time")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler, at_work("Counting the finished tasks"):
        found = stats(Views(reconciler), args.since)
    if args.json:
        print_json(found)
        return
    for problem in found["problems"]:
        complain(f"A task is left out: {problem}")
    if not found["teams"]:
        say(f"No agent has worked on a task {'in that time' if args.since else 'yet'}.")
    else:
        heading = ("team", "model", *_COUNTS, "cost", "for each kept")
        columns([[(name.replace("_", " "), "dim") for name in heading], *map(_row, found["teams"])])
        for team in (team for team in found["teams"] if team["helped"]):
            cost = dollars(team["helping_usd"], complete=team["cost_complete"]) or "no cost"
            say(
                (f"{team['team']} was also a reviewer or an examiner, {count(team['helped'], 'time')} ({cost}).", "dim")
            )
        say()
    section(
        "Commonest causes", [[count(each["count"], "task"), each["cause"]] for each in found["causes"][:_LISTED_MAX]]
    )
    section(
        "Commonest findings", [[count(each["count"], "task"), each["rule"]] for each in found["findings"][:_LISTED_MAX]]
    )


def _row(team: Json) -> list[Span]:
    def cost(usd: float) -> str:
        return dollars(usd, complete=team["cost_complete"]).removeprefix("cost ") or "$0"

    each = "-" if team["usd_per_kept"] is None else cost(team["usd_per_kept"])
    return [
        (team["team"], "bold"),
        team["model"] or "-",
        *(f"{team[key]:,}" for key in _COUNTS),
        cost(team["usd"]),
        each,
    ]
