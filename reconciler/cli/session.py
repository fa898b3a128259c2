"""What the commands that act on a workspace share."""

import argparse
from collections.abc import Callable

from reconciler.cli.diff import show_actions
from reconciler.cli.output import complain, print_json, say
from reconciler.errors import Busy
from reconciler.loop import driving
from reconciler.loop.health import is_ticking, read_health
from reconciler.loop.reconciler import Reconciler
from reconciler.plan.planner import Plan
from reconciler.plan.requests import Request
from reconciler.plan.world import World
from reconciler.records.change import Action
from reconciler.records.pipeline import Run
from reconciler.records.task import Task
from reconciler.store.layout import find_root


def open_workspace(args: argparse.Namespace) -> Reconciler:
    return Reconciler(find_root(args.directory))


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


def tick_once(reconciler: Reconciler, *, by: str = "command") -> list[Action]:
    actions: list[Action] = []
    tell = complainer(reconciler)

    def note(plan: Plan) -> None:
        actions.extend(plan.actions)
        tell()

    try:
        driving.tick(reconciler, note, by=by)
    except Busy:
        complain("Another process is at work in this workspace, so this tick leaves it to that one.")
    return actions


def has_open_work(world: World) -> bool:
    return bool(world.records.count(Run, *Run.table.open) or world.records.count(Task, *Task.table.open))


def warn_if_left_alone(reconciler: Reconciler) -> None:
    world = reconciler.look()
    if has_open_work(world) and not is_ticking(read_health(reconciler.site.layout), world.now):
        complain(("Nothing is ticking, so this work goes no further by itself. Run `reconcile watch`.", "yellow"))


def decide(args: argparse.Namespace, reconciler: Reconciler, *requests: Request[str], tick: bool = False) -> None:
    """Submit a person's decisions, and print the answers."""
    answers: list[str] = []
    for request in requests:
        answers.append(reconciler.submit(request))
        if not args.json:
            say(answers[-1])
    actions = tick_once(reconciler) if tick else []
    if args.json:
        print_json({"answers": answers, "actions": actions})
    else:
        show_actions(actions)
    warn_if_left_alone(reconciler)
