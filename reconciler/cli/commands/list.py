"""The pipelines, whether each is valid, and when it runs next."""

import argparse
from datetime import datetime
from typing import Any

from reconciler.api.pipelines import list_pipelines
from reconciler.cli.output import columns, print_json, say, styled_state
from reconciler.cli.session import open_workspace


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise argparse.ArgumentTypeError(f"write a time such as 2027-03-14T09:00+09:00, not {text!r}") from None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--at", type=_time, metavar="TIME", help="give the first run after this ISO 8601 time")


def _triggers(entry: dict[str, Any]) -> str:
    scheduled = [f"next run {entry['next_run'] or 'never'}"] if entry["schedules"] and entry["valid"] else []
    return "; ".join([*scheduled, *(f"on {glob}" for glob in entry["events"])])


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        pipelines = list_pipelines(reconciler.look(), args.at)
    if args.json:
        print_json({"pipelines": pipelines})
    elif not pipelines:
        say("There are no pipelines yet. Add one under pipelines/.")
    else:
        columns(
            (
                (entry["id"], "bold"),
                ("valid", "green") if entry["valid"] else styled_state("invalid"),
                entry["file"],
                _triggers(entry),
            )
            for entry in pipelines
        )
