"""The latest notices, oldest first."""

import argparse
from itertools import islice

from reconciler.api.views import Views
from reconciler.cli.output import Span, at_work, columns, print_json, say
from reconciler.cli.session import open_workspace
from reconciler.store import history


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--limit", type=int, default=50, metavar="N", help="how many (default: 50)")


def _rows(notice: dict[str, str]) -> list[list[Span]]:
    first, *rest = notice["text"].split("\n")
    when = notice["at"][5:16].replace("T", " ")
    return [[(when, "dim"), (notice["topic"], "bold"), first], *(["", "", line] for line in rest)]


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler, at_work("Reading the notices"):
        views = Views(reconciler)
        latest = list(islice(history.notices(reconciler.context.layout), max(0, args.limit)))
    notices = [
        {"id": n.id, "at": views.time(n.created_at) or "", "topic": n.topic, "subject": n.subject, "text": n.text}
        for n in reversed(latest)
    ]
    if args.json:
        print_json({"notices": notices})
    elif notices:
        columns(row for notice in notices for row in _rows(notice))
    else:
        say("There are no notices.")
