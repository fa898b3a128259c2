"""What needs you, what is live and what each thing waits for."""

import argparse

from reconciler.api.views import Json, Views
from reconciler.cli.output import Span, columns, print_json, say, section, spoken_state
from reconciler.cli.session import open_workspace
from reconciler.config.guards.text import listed_line, one_line
from reconciler.people.controllers.attention import Need, needs_you
from reconciler.tasks.model.usage import dollars

_QUEUED_SHOWN = 20
_NEEDS_SHOWN = 20
"""With their evidence. The others get a line each."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="also list all finished work; `history` searches it")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        views = Views(reconciler)
        status, needs = views.status(everything=args.all), needs_you(views.world)
    if args.json:
        print_json(status)
        return
    hidden = [] if args.all else [task["id"] for task in status["tasks"] if task["state"] == "queued"][_QUEUED_SHOWN:]
    needing = {need.id for need in needs}
    left_out = {*hidden, *(() if args.all else needing)}
    tasks = [
        _row(task, task["team"], _cost(task) if task["cost_usd"] else "")
        for task in status["tasks"]
        if task["id"] not in left_out
    ]
    _show_needs(needs, len(needs) if args.all else _NEEDS_SHOWN)
    held = [[(ticket.id, "bold"), f"{ticket.file}: {ticket.reason}"] for ticket in status["held_back"]]
    section(f"Tickets held back ({len(held):,})", held if args.all else held[:_QUEUED_SHOWN])
    section("Problems", [[(problem, "red")] for problem in status["problems"]])
    section("Runs", [_row(item) for item in status["runs"]])
    triggered = status["triggered"]
    section(f"Triggered, not yet started ({len(triggered):,})", [_row(item) for item in triggered[:_QUEUED_SHOWN]])
    section("Tasks", tasks + ([["", "", "", "", f"and {len(hidden):,} more queued"]] if hidden else []))
    section("Ended lately", [] if args.all else [_row(item) for item in status["recent"] if item["id"] not in needing])
    if not (status["runs"] or status["tasks"]):
        say("Nothing is running.")
    _show_tokens(status["tokens"])
    if (limit := status["cost"]["daily_limit"]) is not None:
        say(("Cost today: ", "bold"), f"{_cost(status['tokens']) or '$0'}; the limit is {dollars(limit) or '$0'}")
    for team in status["subscriptions"]:
        _show_windows(team)
    if status["paused"]:
        say(("Paused: nothing new starts until `reconcile resume`.", "yellow"))
    if status["last_tick"]:
        say(f"The last tick was at {status['last_tick']}.")
    if status["not_ticking"]:
        say((f"{status['not_ticking']}. Run `reconcile watch`, or start the timer.", "yellow"))


def _titled(repository: str | None, title: str) -> str:
    return f"[{repository}] {title}" if repository else title


def _row(item: Json, *more: Span) -> list[Span]:
    text = ": ".join(
        filter(None, (_titled(item.get("repository"), item.get("title", "")), one_line(item["reason"].brief, 300)))
    )
    return [(item["id"], "bold"), *more, spoken_state(item["state"], item["reason"]), text]


def _show_needs(needs: list[Need], limit: int) -> None:
    if not needs:
        return
    say(("Needs you", "bold"))
    for need in needs[:limit]:
        say(
            "  ",
            (need.id, "bold"),
            "  ",
            spoken_state(need.state, need.reason),
            "  ",
            _titled(need.repository, need.title),
        )
        for line in filter(None, (need.headline, *need.evidence)):
            say("    ", listed_line(line, 600))
        say("    ", (need.action, "cyan"))
    columns(([(need.id, "bold"), spoken_state(need.state, need.reason), need.title] for need in needs[limit:]), "  ")
    say()


def _cost(usage: Json) -> str:
    return dollars(usage["cost_usd"], complete=usage["cost_complete"])


def _spending(used: int, usage: Json) -> str:
    estimate = f" ({usage['estimated']:,} estimated)" if usage["estimated"] else ""
    cost = f", {_cost(usage)}" if _cost(usage) else ""
    return f"{used:,} used{estimate}, {usage['reserved']:,} reserved{cost}"


def _show_tokens(tokens: Json) -> None:
    say(
        ("Tokens today: ", "bold"), _spending(tokens["used_today"], tokens), f"; the limit is {tokens['daily_limit']:,}"
    )
    for kind in ("pipeline", "team"):
        for name, usage in tokens[f"by_{kind}"].items():
            say(f"  {kind} {name}: {_spending(usage['used'], usage)}")


def _show_windows(team: Json) -> None:
    used = "; ".join(
        f"{window['name']} {window['used_percent']:.0f}% used, resets {window['resets_at'][:16].replace('T', ' ')}"
        for window in team["windows"]
    )
    unknown = "its agent has told of none that is still open, and with an API key it never does"
    limit = "" if team["max_window_percent"] is None else f"; its limit is {team['max_window_percent']:g}%"
    held = (", so it starts nothing" if team["held"] else "", "yellow")
    say((f"Usage windows of {team['team']}: ", "bold"), used or unknown, limit, held)
