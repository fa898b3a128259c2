"""What landed, what failed and why, what waits for you, tokens and open promises."""

import argparse

from reconciler.cli.output import print_json, say
from reconciler.cli.session import open_workspace
from reconciler.controllers.clock import local_time
from reconciler.controllers.input_requests import all_waiting
from reconciler.controllers.notifications.digests import digest_text, tokens_by_day
from reconciler.controllers.promises import open_promises, promise_json
from reconciler.errors import Refused
from reconciler.model.messaging import MakeRecap
from reconciler.notify.recap import make_recap

_HOURS_MAX = 31 * 24


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hours", type=float, default=24, metavar="N", help="how far to look back (default: 24)")


def run(args: argparse.Namespace) -> None:
    if not 0 < args.hours <= _HOURS_MAX:
        raise Refused(f"--hours is more than 0 and at most {_HOURS_MAX}")
    with open_workspace(args) as reconciler:
        world = reconciler.look()
        since = world.now - args.hours * 3600
        recap = make_recap(reconciler.context, MakeRecap(key="", since=since, until=world.now))
        if not args.json:
            say(digest_text(world, since, recap))
            return
        print_json(
            {
                "since": local_time(world, since).isoformat(timespec="seconds"),
                "landed": [{"id": end.id, "title": end.title, "commit": end.commit} for end in recap.landed],
                "others_done": recap.others_done,
                "failed": [{"id": end.id, "title": end.title, "reason": end.reason} for end in recap.failed],
                "waiting": [{"id": r.id, "state": r.state, "reason": r.reason} for r in all_waiting(world)],
                "tokens": tokens_by_day(world, since),
                "promises": [promise_json(world, promise) for promise in open_promises(world)],
            }
        )
