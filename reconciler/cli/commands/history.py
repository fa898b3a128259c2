"""Find runs and tasks, live or finished, by part of an id or title. What moved last comes first."""

import argparse

from reconciler.api.history import COMMON_STATES, PAGE_SIZE, Search, search
from reconciler.api.views import Json, Views
from reconciler.cli.output import Span, columns, print_json, say, spoken_state
from reconciler.cli.session import open_workspace
from reconciler.config.guards.text import one_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", metavar="TEXT", help="words that its id or title holds")
    parser.add_argument("--since", default="", metavar="TIME", help="12h, 7d, or an ISO 8601 date or time")
    parser.add_argument("--state", default="", metavar="S", help=", ".join(COMMON_STATES))
    parser.add_argument("--kind", default="", choices=("run", "task"))
    parser.add_argument("--team", default="")
    parser.add_argument("--page", type=int, default=1, metavar="N")
    parser.add_argument("-n", "--limit", type=int, default=PAGE_SIZE, metavar="N", help=f"a page; default: {PAGE_SIZE}")


def run(args: argparse.Namespace) -> None:
    wanted = Search(
        text=" ".join(args.text),
        since=args.since,
        state=args.state,
        kind=args.kind,
        team=args.team,
        page=args.page,
        page_size=args.limit,
    )
    with open_workspace(args) as reconciler:
        found = search(Views(reconciler), wanted)
    if args.json:
        print_json(found)
        return
    columns(map(_row, found["items"]))
    if not found["total"]:
        say("Nothing matches." if wanted != Search() else "There has been no run or task yet.")
    elif found["pages"] > 1 or wanted.page > 1:
        onward = f" --page {wanted.page + 1} shows the next." if wanted.page < found["pages"] else ""
        say((f"Page {wanted.page:,} of {found['pages']:,}; {found['total']:,} in all.{onward}", "dim"))


def _row(item: Json) -> list[Span]:
    title = (
        f"a run of {item['title']}" if item["kind"] == "run" else item["title"] or one_line(item["reason"].brief, 100)
    )
    title = f"[{item['repository']}] {title}" if item["repository"] else title
    when = (item["since"] or "")[:16].replace("T", " ")
    return [(when, "dim"), (item["id"], "bold"), spoken_state(item["state"], item["reason"]), title]
