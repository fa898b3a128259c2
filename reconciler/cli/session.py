"""What the commands that act on a workspace share."""

import argparse
import os
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager

from reconciler.api.door import Door
from reconciler.cli.actions import show_news
from reconciler.cli.output import complain, print_json, say
from reconciler.core.mutation import Move
from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.engine import loop
from reconciler.engine.health import is_ticking, read_health
from reconciler.engine.planner import Plan
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Busy, InsideJob, Refused, how_to_install
from reconciler.people.controllers.explain import subject
from reconciler.people.controllers.request import Request
from reconciler.people.controllers.stepping_in.notes import NOTE_CHARACTERS_MAX
from reconciler.people.handlers.approvers import local_actor
from reconciler.store.layout import find_owning_root, find_root
from reconciler.tasks.model.queues import has_open_work
from reconciler.tasks.model.view import TaskView


def open_workspace(args: argparse.Namespace) -> Reconciler:
    """In a folder that a person has taken, a committed reconciler.yaml is a copy. To a task's checks it is not."""
    root = find_root(args.directory)
    is_copy = root.parent.name == "clones" and not os.environ.get("RECONCILE_TASK")
    return Reconciler(find_owning_root(root) if is_copy else root)


def complainer(reconciler: Reconciler) -> Callable[..., None]:
    """A function that prints what has gone wrong since it was last called, besides any lines that it is given."""
    said: set[str] = set()

    def tell(*more: str) -> None:
        now = [*reconciler.complaints, *more]
        for line in now:
            if line not in said:
                complain(line)
        said.clear()
        said.update(now)

    return tell


def open_door(reconciler: Reconciler) -> Door:
    return Door(reconciler, local_actor(reconciler.context))


def tick_once(reconciler: Reconciler, *, by: str = "command") -> list[Move]:
    return _reported(reconciler, lambda note: loop.tick(reconciler, note, by=by))


def follow_up(door: Door) -> list[Move]:
    """The tick that the requests so far call for, if they call for one."""
    return _reported(door.reconciler, door.follow_up)


def _reported(reconciler: Reconciler, tick: Callable[[loop.OnPlan], None]) -> list[Move]:
    """Run a tick, print what goes wrong in it, and give its moves."""
    moves: list[Move] = []
    tell = complainer(reconciler)

    def note(plan: Plan) -> None:
        moves.extend(plan.actions)
        tell()

    try:
        tick(note)
    except InsideJob as why:
        complain(str(why))
    except Busy:
        complain("Another process is at work in this workspace, so this tick leaves it to that one.")
    return moves


def warn_if_left_alone(reconciler: Reconciler) -> None:
    world = reconciler.look()
    if has_open_work(world.records) and not is_ticking(read_health(reconciler.context.layout), world.now):
        complain(("Nothing is ticking, so open work goes no further by itself. Run `reconcile watch`.", "yellow"))


def decide(args: argparse.Namespace, *requests: Request[str]) -> None:
    """Submit a person's decisions, and print the answers."""
    with open_workspace(args) as reconciler:
        door, answers = open_door(reconciler), list[str]()
        if len(requests) > 1:  # A slip in the last id must not leave the first ones decided.
            door.rehearse(requests)
        for request in requests:
            answers.append(door.submit(request, getattr(args, "fingerprint", None)))
            if not args.json:
                say(answers[-1])
        moves = follow_up(door)
        if args.json:
            print_json({"answers": answers, "actions": moves})
        else:
            show_news(moves)
        warn_if_left_alone(reconciler)


def scoped_task(world: World, name: str) -> TaskView:
    found = subject(world, name)
    if not isinstance(found, TaskView):
        raise Refused(f"{name} is a {found.kind} ({spoken(found.state)}), and only a task has changes and a scope")
    if found.spec.scope is None:
        raise Refused(f"{name} has no allowed_resources: it works in the workspace, and has no change of its own")
    return found


def words_given(text: str) -> str:
    """A dash stands for standard input. It is read a little past the limit, so that too much is refused, not cut."""
    if text != "-":
        return text
    data = sys.stdin.buffer.read(4 * NOTE_CHARACTERS_MAX + 1)
    if len(data) > 4 * NOTE_CHARACTERS_MAX:
        raise Refused(f"standard input has more than the limit of {NOTE_CHARACTERS_MAX:,} characters")
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise Refused("standard input is not UTF-8, so nothing was done. Save it as UTF-8") from None


def add_waive_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--waive", action="append", default=[], metavar="RULE=REASON", help="overrule a guard")


def waivers_given(args: argparse.Namespace) -> dict[str, str]:
    from reconciler.config.guards.waivers import parse_waivers  # Its rules are slow to compile for every command.

    return parse_waivers(args.waive)


@contextmanager
def needing_extra(extra: str) -> Generator[None]:
    """Turn a failed import into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Refused(
            f"this command needs the `{extra}` extra ({error.name} is missing): {how_to_install(extra)}"
        ) from None
