"""The output of a task, of a gate's check, or of all of a run's steps."""

import argparse
import time

from reconciler.api.logs import LogReader
from reconciler.cli.output import complain, print_json, say
from reconciler.cli.session import open_workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing until its work has ended")
    parser.add_argument("--attempt", type=int, metavar="N", help="default: all of them")
    parser.add_argument("--checks", action="store_true", help="the output of setup, verify and the health probe")
    parser.add_argument("--raw", action="store_true", help="an agent's events as it wrote them")


def run(args: argparse.Namespace) -> None:
    pieces: list[dict[str, str]] = []
    with open_workspace(args) as reconciler:
        reader, heading = LogReader(reconciler, args.id, attempt=args.attempt, raw=args.raw, checks=args.checks), None
        while True:
            ended = reader.ended()  # Asked first, so that the last lines are not missed.
            for title, text in reader.read_new(to_the_end=ended or not args.follow):
                if args.json:
                    pieces.append({"source": title, "text": text})
                    continue
                if title != heading and reader.several:
                    say((f"==> {title} <==", "bold"))
                heading = title
                say(text, end="" if text.endswith("\n") else "\n")
            if ended or not args.follow:
                break
            time.sleep(0.2)
    if args.json:
        print_json({"id": args.id, "logs": pieces})
    elif heading is None:
        said = f"No check has run for {args.id}" if args.checks else f"{args.id} has printed nothing"
        hint = "" if args.checks else f" `reconcile logs {args.id} --checks` has the output of any setup and checks."
        complain(said + ("." if ended else " yet.") + hint)
