"""Everything about one run, task or gate."""

import argparse
import os

from reconciler.api.people import attempt_prompt
from reconciler.api.views import Json, Views
from reconciler.checks.model.evidence import Finding
from reconciler.cli.dealings import show_dealings
from reconciler.cli.outline import show_planned
from reconciler.cli.output import Span, columns, print_json, say, section, spoken_state
from reconciler.cli.session import open_workspace
from reconciler.config.guards.text import one_line
from reconciler.core.wording import PASSAGES
from reconciler.people.controllers.explain import subject
from reconciler.store.history import timeline
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.model.usage import dollars

_SHOWN_ELSEWHERE = ("id", "kind", "state", "reason", "cause", "prompt")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--prompt", type=int, metavar="N", help="print all that attempt N of a task was told")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        views = Views(reconciler)
        if args.prompt is not None:
            text = attempt_prompt(reconciler.context.layout, subject(views.world, args.id), args.prompt)
            print_json({"id": args.id, "attempt": args.prompt, "prompt": text}) if args.json else print(text, end="")
            return
        shown = views.show(args.id)
        if args.json:
            print_json(shown)
            return
        moves = timeline(reconciler.context.layout, subject(views.world, args.id))
    speaker = shown.get("step", shown)
    say(
        f"{shown['kind']} ",
        (shown["id"], "bold"),
        "  ",
        spoken_state(speaker["state"], speaker["reason"]),
        "  ",
        speaker["reason"].plain,
    )
    facts = {
        key: value
        for key, value in shown.items()
        if key not in _SHOWN_ELSEWHERE and isinstance(value, str | int | float)
    }
    if shown["kind"] == "run":
        facts["cause"] = shown["cause"]
    if facts.get("assigned_team") == facts.get("team"):
        facts.pop("assigned_team", None)
    if not os.path.isdir(str(facts.get("workdir"))):  # A clone is made late, and removed when its task ends.
        facts.pop("workdir", None)
    if "cost_usd" in facts:
        cost = dollars(float(facts.pop("cost_usd")), complete=bool(facts.pop("cost_complete")))
        facts["cost"] = cost.removeprefix("cost ")
    if opened := shown.get("pull_request"):
        facts["pull_request"] = " ".join(filter(None, (opened["state"], opened["url"])))
    columns(
        (((key.replace("_", " "), "dim"), one_line(str(value), 500)) for key, value in facts.items() if value), "  "
    )
    say()
    show_planned(shown.get("plan", ()))
    show_dealings(shown)
    section("Refused hosts", [[each["host"], each["advice"]] for each in shown.get("refused_hosts", ())])
    section("Waivers", list(shown.get("waivers", {}).items()))
    section("Evidence", _evidence(shown.get("evidence")))
    section("Checks", [row for check in shown.get("checks", ()) for row in _check(check)])
    section("Params", list(shown.get("params", {}).items()))
    section("Its tasks", [_part(name, step, step["team"]) for name, step in shown.get("children", {}).items()])
    section("Gates", [_part(name, gate) for name, gate in shown.get("gates", {}).items()])
    section("Steps", [_part(name, step, step["team"]) for name, step in shown.get("steps", {}).items()])
    section(
        "History",
        [
            [
                (f"{local_time(views.world, at):%m-%d %H:%M:%S}", "dim"),
                spoken_state(move.target, move.reason),
                one_line(move.reason.plain, 400),
            ]
            for at, move in moves
            if move.target not in PASSAGES
        ],
    )


def _evidence(evidence: Json | None) -> list[list[Span]]:
    if not evidence:
        return []
    findings = (str(Finding(**{key: value for key, value in each.items() if value})) for each in evidence["findings"])
    proving, exam = evidence["proof"]["names"] if evidence["proof"] else (), evidence["examiner"]
    return [
        [evidence["text"]],
        *([(f"  {name}", "dim")] for name in proving),
        *([(line, "yellow")] for line in findings),
        *([(f"  {line}", "dim")] for line in ((*exam["source"], *exam["failure"]) if exam else ())),
    ]


def _check(check: Json) -> list[list[Span]]:
    ending = "no exit" if check["exit"] is None else f"exit {check['exit']}"
    heading: list[Span] = [
        (ending, "red" if check["failure"] else "green"),
        f"{check['command']}  ({check['purpose']})",
    ]
    return [heading, *(["", (line, "dim")] for line in check["excerpt"])]


def _part(name: str, part: Json, *more: Span) -> list[Span]:
    state = spoken_state(part.get("task_state") or part["state"], part["reason"])
    return [(name, "bold"), *more, state, one_line(part["reason"].brief, 300)]
