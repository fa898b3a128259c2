"""Works out what a dispatch of files and folders would queue. It takes no lock and writes nothing.

A file that is named is always meant. Of a folder, only the open tickets that have no task yet are taken, and the others
are not validated, so an old ticket cannot spoil tonight's dispatch.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path

from msgspec import Struct

from reconciler.controllers.dispatch import has_ended_badly
from reconciler.controllers.pipeline.runs import id_taken
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.guards.ids import id_problem
from reconciler.guards.text import printable
from reconciler.model.task import Task
from reconciler.spec.backlog import Names, cycle_findings, shared_ids, tickets_in
from reconciler.spec.compiled import TaskFile, digest
from reconciler.spec.findings import Finding, Invalid, errors_in
from reconciler.spec.task_file import compile_task, load_ticket
from reconciler.spec.ticket import Ticket
from reconciler.spec.values import replace


class Skipped(Struct, frozen=True):
    file: str
    id: str | None
    reason: str


@dataclass
class Backlog:
    tasks: dict[str, TaskFile] = field(default_factory=dict[str, TaskFile])
    from_folders: set[str] = field(default_factory=set[str])
    skipped: list[Skipped] = field(default_factory=list[Skipped])
    findings: list[Finding] = field(default_factory=list[Finding])


def read_backlog(
    world: World,
    paths: Sequence[Path],
    teams: Sequence[str],
    *,
    task_id: str | None = None,
    allow_no_scope: bool = False,
    waivers: Mapping[str, str] = {},
) -> Backlog:
    """Raises Invalid with the findings of every file if any has an error."""
    backlog, known, finished = Backlog(), dict[str, Ticket](), set[str]()
    wanted: list[tuple[str, Ticket]] = []
    for ticket, in_folder in _tickets(paths, backlog):
        name = task_id or ticket.id
        if in_folder and (why := ticket.finished):
            known.setdefault(name, ticket)
            finished.add(name)
            backlog.skipped.append(Skipped(ticket.name, name, why))
        elif in_folder and not id_problem(name) and id_taken(world, name):
            known[name] = ticket
            backlog.skipped.append(Skipped(ticket.name, name, "it was dispatched before"))
            backlog.findings += _changed_since(world, name, ticket)
        else:
            known[name] = ticket
            wanted.append((name, ticket))
            backlog.from_folders.update([name] if in_folder else [])
    backlog.findings += shared_ids(wanted)
    for name, ticket in wanted:
        try:
            backlog.tasks[name], warnings = compile_task(
                ticket, teams, world.settings, task_id=name, allow_no_scope=allow_no_scope, waivers=waivers
            )
            backlog.findings += warnings
        except Invalid as invalid:
            backlog.findings += invalid.findings
    _link(world, backlog, known, finished - {name for name, _ in wanted})
    if errors_in(backlog.findings):
        raise Invalid(backlog.findings)
    _hold_back(world, backlog, known)
    return backlog


def _tickets(paths: Sequence[Path], backlog: Backlog) -> Iterator[tuple[Ticket, bool]]:
    for given in dict.fromkeys(paths):
        in_folder = given.is_dir()
        files, others = tickets_in(given) if in_folder else ([given], {})
        backlog.skipped += [Skipped(printable(str(path)), None, why) for path, why in others.items()]
        for path in files:
            try:
                ticket = load_ticket(path)
            except Invalid as invalid:
                backlog.findings += invalid.findings
                continue
            if in_folder and not ticket.text.strip():
                backlog.skipped.append(Skipped(ticket.name, None, "it is empty"))
            else:
                yield ticket, in_folder


def _changed_since(world: World, name: str, ticket: Ticket) -> list[Finding]:
    """An edit that reaches nobody, or another ticket with the same id, must not pass in silence."""
    with contextlib.suppress(Refused):  # `status` tells of a damaged record.
        task = world.find(Task, name)
        if task and task.spec.prompt_digest != digest(ticket.title_and_prompt()[1]):
            message = f"the task {name} was dispatched with another text; to dispatch this one, give it a new task_id"
            return [Finding(ticket.name, 1, None, "id", "warning", message)]
    return []


def _link(world: World, backlog: Backlog, known: Mapping[str, Ticket], finished: set[str]) -> None:
    """Turn each dependency into the id of a task. One on a finished ticket, or on a task long pruned, is met."""
    names = Names(known)

    def meant_by(written: str) -> list[str]:
        if found := names.named(written):
            return found
        earlier = (name for name in (written, written.lower(), Ticket.id_for(written)) if not id_problem(name))
        return [name for name in dict.fromkeys(earlier) if id_taken(world, name)][:1] or names.numbered(written)

    for name, task in backlog.tasks.items():
        needs: list[str] = []
        for written in task.depends_on:
            if not (meant := meant_by(written)):
                message = f"depends_on names '{written}', which is no ticket here and no task, so it is not waited for"
                backlog.findings.append(known[name].finding("depends_on", message))
            needs += [need for need in meant if need not in finished]
        needs = [need for need in dict.fromkeys(needs) if need in backlog.tasks or world.find(Task, need)]
        backlog.tasks[name] = replace(task, depends_on=tuple(needs))
    backlog.findings += cycle_findings({name: task.depends_on for name, task in backlog.tasks.items()}, known)


def _hold_back(world: World, backlog: Backlog, known: Mapping[str, Ticket]) -> None:
    """A new ticket that depends on failed work is left in its folder, for a night when that has been put right."""
    causes: dict[str, str] = {}
    for name in TopologicalSorter({name: task.depends_on for name, task in backlog.tasks.items()}).static_order():
        if name not in backlog.tasks:
            if (task := world.find(Task, name)) and has_ended_badly(task):
                causes[name] = f"it waits for {name}, which is {task.state}; `reconcile retry {name}` goes on"
        elif cause := next((causes[need] for need in backlog.tasks[name].depends_on if need in causes), None):
            if name not in backlog.from_folders:
                raise Refused(f"{name} was not dispatched: {cause}")
            causes[name] = cause
            del backlog.tasks[name]
            backlog.skipped.append(Skipped(known[name].name, name, cause))
            backlog.findings.append(known[name].finding("depends_on", f"it is not dispatched yet: {cause}"))
