"""Record follow-ups, list them, and resolve those that have been kept."""

import argparse
import re
from datetime import datetime
from pathlib import Path

from reconciler.cli.output import complain, print_json, say
from reconciler.cli.session import open_door, open_workspace
from reconciler.core.world import World
from reconciler.engine.handlers import handle
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.people.controllers.promises import (
    TEXT_MAX,
    AddPromise,
    ResolvePromise,
    open_promises,
    owed_view,
    promise_json,
    promise_line,
)
from reconciler.people.model.promise import Promise, PromisedTask, Registry
from reconciler.tasks.controllers.clock import zone

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LOCK_PATIENCE_S = 3


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", required=True)
    add = verbs.add_parser("add", help="record a promise")
    add.add_argument("text", metavar="TEXT")
    add.add_argument("--task", metavar="ID", help="the task whose completion notice carries it")
    add.add_argument("--due", metavar="WHEN", help="send a notice then: 90m, 2h, 3d, or an ISO 8601 time")
    add.add_argument("--dispatch", metavar="FILE", help="a task file to dispatch when --task is done")
    add.add_argument("--team", help="the team for that file")
    add.add_argument("--id", help="that task's id; default: the file's task_id, or else its name")
    resolve = verbs.add_parser("resolve", help="mark a promise as kept")
    resolve.add_argument("id", metavar="ID")
    resolve.add_argument("--discard", action="store_true", help="also if it has a task that it has yet to dispatch")
    verbs.add_parser("pending", help="list the open promises")
    verbs.add_parser("count", help="print how many are open")
    verbs.add_parser("list", help="list the resolved ones too")
    for verb in verbs.choices.values():
        verb.add_argument("-C", dest="directory", metavar="DIR", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
        verb.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON document")


def _due_at(world: World, when: str) -> float:
    if span := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhd])", when):
        return world.now + float(span[1]) * _UNITS_S[span[2]]
    try:
        moment = datetime.fromisoformat(when)
    except ValueError:
        moment = None
    if moment is None or not 2000 <= moment.year < 3000:
        raise Refused(f"--due takes a span such as 90m, 2h or 3d, or a time such as 2027-01-31T09:00, and not '{when}'")
    return moment.replace(tzinfo=moment.tzinfo or zone(world)).timestamp()


def _sequel(args: argparse.Namespace, world: World) -> PromisedTask | None:
    if not (args.dispatch or args.team or args.id):
        return None
    if not (args.dispatch and args.team):
        raise Refused("to dispatch a task file later, pass --dispatch FILE, --team TEAM and --task ID together")
    from reconciler.config.task_file import load_task_file

    path = Path(args.dispatch) if Path(args.dispatch).exists() else Path(args.directory, args.dispatch)
    assignment, warnings = load_task_file(path, args.team, world.settings, task_id=args.id)
    for warning in warnings:
        complain(str(warning))
    return PromisedTask(assignment=assignment, team=args.team)


def _change(args: argparse.Namespace, reconciler: Reconciler) -> None:
    world = reconciler.look()
    before = world.records.get(Registry, "promises")
    if args.verb == "add":
        due_at = None if args.due is None else _due_at(world, args.due)
        number = open_door(reconciler).submit(AddPromise(args.text, args.task, due_at, _sequel(args, world)))
        answer, document = f"Recorded promise {number}.", {"id": number}
    else:
        answer = open_door(reconciler).submit(ResolvePromise(args.id, args.discard))
        document = {"answers": [answer]}
    if args.json:
        print_json(document)
    else:
        say(answer)
    _update_view(reconciler, before)


def _update_view(reconciler: Reconciler, before: Registry | None) -> None:
    """A script may read the file next, and a promise is no reason for a whole tick."""
    try:
        with reconciler.context.store.writing(_LOCK_PATIENCE_S):
            world = reconciler.look()
            registry = world.records.need(Registry, "promises")
            for effect in owed_view(world, registry):
                handle(reconciler.context, effect)
    except (Refused, OSError) as error:
        complain(f"warning: memory/pending-actions.json is left to the next tick: {error}")
        return
    if registry.backup != (before.backup if before else ""):
        complain(f"warning: another program wrote memory/pending-actions.json; it is kept as memory/{registry.backup}")


def _look(args: argparse.Namespace, world: World) -> None:
    promises = world.records.of(Promise) if args.verb == "list" else open_promises(world)
    if args.json and args.verb == "count":
        print_json({"count": len(promises)})
    elif args.json:
        print_json({"promises": [promise_json(world, promise) for promise in promises]})
    elif args.verb == "count":
        say(str(len(promises)))
    elif not promises:
        say("There are no promises." if args.verb == "list" else "No promise is open.")
    else:
        for promise in promises:
            then = f"  [then dispatches {promise.sequel.assignment.id}]" if promise.sequel else ""
            say(promise_line(world, promise, TEXT_MAX), (f"  [{promise.reason}]" if promise.final else then, "dim"))


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        if args.verb in ("add", "resolve"):
            _change(args, reconciler)
        else:
            _look(args, reconciler.look())
