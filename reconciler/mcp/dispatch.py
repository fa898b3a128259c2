"""Starts work for an agent, which may do less than a person at the command line."""

import contextlib
import os
from dataclasses import dataclass

from reconciler.api.backlog import read_backlog
from reconciler.api.door import Door
from reconciler.api.views import Json, Views
from reconciler.config.compiled import TaskFile
from reconciler.config.findings import Diagnostic, Invalid
from reconciler.config.limits import PROMPT_BYTES_MAX
from reconciler.config.task_file import parse_task
from reconciler.config.team_rules import SCOPE_EXAMPLE
from reconciler.engine.health import is_ticking, read_health
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Busy, NeedsOption, Refused
from reconciler.merge.handlers.commits import require_repositories
from reconciler.people.controllers.decisions import Cancel
from reconciler.people.controllers.explain import subject
from reconciler.people.controllers.input_requests import awaiting_approval, awaiting_input
from reconciler.people.controllers.request import Actor, Role
from reconciler.people.handlers.approvers import user_name
from reconciler.tasks.controllers.dispatch import Dispatch, StartRun
from reconciler.tasks.model.task import Task, TaskState

_UNNAMED = "<text>"
_NOT_TICKING = "Nothing is ticking, so this work goes no further by itself. Ask a person to run `reconcile watch`."


@dataclass(frozen=True)
class Order:
    team: str
    text: str
    file: str
    id: str
    queue: bool
    after: tuple[str, ...]
    followups: tuple[str, ...]


def coordinators_door(reconciler: Reconciler) -> Door:
    task = os.environ.get("RECONCILE_TASK") or None
    return Door(reconciler, Actor(f"{task or user_name()} over MCP", Role.COORDINATOR, task))


def dispatch(order: Order, reconciler: Reconciler) -> Json:
    assignment, warnings = _load(order, reconciler)
    if assignment.spec.scope is None:
        raise Refused(f"the task names no scope. Put this at its top:\n\n---\n{SCOPE_EXAMPLE}\n---")
    require_repositories(reconciler.context, [assignment.spec])
    (door := coordinators_door(reconciler)).submit(
        Dispatch((assignment,), order.team, order.queue, order.after, order.followups)
    )
    return _set_going(assignment.id, door) | {"warnings": [str(warning) for warning in warnings]}


def start_run(pipeline: str, params: dict[str, str], reconciler: Reconciler) -> Json:
    door = coordinators_door(reconciler)
    return _set_going(door.submit(StartRun(pipeline, params)), door)


def cancel(name: str, reconciler: Reconciler) -> Json:
    answer = (door := coordinators_door(reconciler)).submit(Cancel(name))
    return _set_going(name, door) | {"answer": answer}


def progress(name: str, reconciler: Reconciler) -> tuple[Json, bool]:
    """What `show` gives, and whether it will move on without a person."""
    views = Views(reconciler)
    shown, found = views.show(name), subject(views.world, name)
    if found.final:
        return shown, False
    if not is_ticking(read_health(views.context.layout), views.world.now):
        return shown | {"note": _NOT_TICKING}, False
    taken = views.world.records.of(Task, TaskState.TAKEN)
    with_people = (*awaiting_approval(views.world), *awaiting_input(views.world), *taken)
    return shown, not any(name in (record.id, record.run) for record in with_people)


def _load(order: Order, reconciler: Reconciler) -> tuple[TaskFile, list[Diagnostic]]:
    """A missing scope is let through here, since the parser's refusal would offer a flag that we do not."""
    if bool(order.text) == bool(order.file):
        raise Refused("give either `text` or `file`")
    settings, task_id = reconciler.spec.settings, order.id or None
    if order.file:
        path = reconciler.context.layout.root / order.file
        if path.is_dir():
            raise Refused(f"{order.file} is a folder; name one task file")
        backlog = read_backlog(reconciler.look(), [path], [order.team], task_id=task_id, allow_no_scope=True)
        return next(iter(backlog.tasks.values())), backlog.findings
    if len(order.text.encode()) > PROMPT_BYTES_MAX:
        raise Refused(f"the text is larger than the limit of {PROMPT_BYTES_MAX // 1024:,} KiB")
    text = order.text.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        return parse_task(text, _UNNAMED, order.team, settings, task_id=task_id, allow_no_scope=True)
    except Invalid as invalid:
        if task_id is None and any(finding.rule == "id" for finding in invalid.findings):
            raise NeedsOption("the text names no task", "id", "to name it") from None
        raise


def _set_going(name: str, door: Door) -> Json:
    with contextlib.suppress(Busy):  # Another tick will start it.
        door.follow_up()
    return progress(name, door.reconciler)[0]
