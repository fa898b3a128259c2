"""The pipelines, whether each is valid, and when it runs next."""

import argparse
from datetime import datetime

from reconciler.cli.output import columns, print_json, say, styled_state
from reconciler.cli.session import open_workspace
from reconciler.loop.pipelines import list_pipelines


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--at", type=datetime.fromisoformat, metavar="TIME", help="give the first run after this ISO 8601 time"
    )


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
                f"next run {entry['next_run']}" if entry["next_run"] else "",
            )
            for entry in pipelines
        )
