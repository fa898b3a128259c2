"""Works out what a dispatch of files and folders would queue. It takes no lock and writes nothing.

A file that is named is always meant. Of a folder, only the open tickets that have no task yet are taken, and the others
are not validated, so an old ticket cannot spoil tonight's dispatch. A ticket with a dependency that is not met, and is
not on its way to being met, is held back.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import islice
from pathlib import Path

from msgspec import Struct

from reconciler.config.backlog import Names, cycle_findings, shared_ids, shelves_of, tickets_in
from reconciler.config.compiled import TaskFile, digest
from reconciler.config.findings import Diagnostic, Invalid, errors_in
from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import one_line, printable
from reconciler.config.task_file import compile_task, load_ticket
from reconciler.config.ticket import Ticket
from reconciler.config.values import replace
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.controllers.held_tickets import NoteHeldTickets
from reconciler.people.model.input_request import HeldTicket
from reconciler.pipelines.controllers.runs import id_taken
from reconciler.tasks.controllers.adoption import closeout_of_lost_task
from reconciler.tasks.controllers.dependencies import Lack
from reconciler.tasks.controllers.dispatch import can_dispatch, obstacle
from reconciler.tasks.model.task import Task, TaskState

_HELD_MAX = 1000


class Skipped(Struct, frozen=True):
    file: str
    id: str | None
    reason: str


@dataclass
class Backlog:
    tasks: dict[str, TaskFile] = field(default_factory=dict[str, TaskFile])
    from_folders: set[str] = field(default_factory=set[str])
    recovered: list[str] = field(default_factory=list[str])
    """The tasks that had ended already, and that a restore has lost."""
    skipped: list[Skipped] = field(default_factory=list[Skipped])
    held: list[HeldTicket] = field(default_factory=list[HeldTicket])
    """Those of the skipped tickets that a person must do something about."""
    findings: list[Diagnostic] = field(default_factory=list[Diagnostic])


class InvalidBacklog(Invalid):
    """Some tickets have errors, so none is dispatched."""

    def __init__(self, findings: Sequence[Diagnostic], ids: Mapping[str, str]) -> None:
        """`ids` has the id of each file that could be read."""
        super().__init__(findings)
        first = {error.file: error for error in reversed(errors_in(findings))}
        self.held = [
            HeldTicket(
                id=ids.get(file) or Ticket.id_for(Path(file).name),
                file=file,
                reason=f"it is invalid, so no new ticket of its folder is dispatched. Line {error.line}: "
                + one_line(error.message, 400),
            )
            for file, error in sorted(first.items())
        ]


def note_of_held(paths: Sequence[Path], held: Sequence[HeldTicket]) -> NoteHeldTickets:
    """The request that keeps these tickets in sight. A file that was named is refused to somebody's face instead."""
    return NoteHeldTickets(
        {
            digest(ascii(os.path.realpath(folder))): tuple(
                islice((each for each in held if Path(each.file).is_relative_to(printable(str(folder)))), _HELD_MAX)
            )
            for folder in paths
            if folder.is_dir()
        }
    )


def read_backlog(
    world: World,
    paths: Sequence[Path],
    teams: Sequence[str],
    *,
    task_id: str | None = None,
    allow_no_scope: bool = False,
    waivers: Mapping[str, str] = {},
    repository: str = "",
) -> Backlog:
    """Raises Invalid with the findings of every file if any has an error."""
    backlog, known = Backlog(), dict[str, Ticket]()
    wanted: list[tuple[str, Ticket]] = []
    for ticket, in_folder in _tickets(paths, backlog):
        name = task_id or ticket.id
        if in_folder and (why := ticket.finished):
            known.setdefault(name, ticket)
            backlog.skipped.append(Skipped(ticket.name, name, why))
        elif in_folder and not id_problem(name) and not can_dispatch(world, name):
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
                ticket,
                teams,
                world.settings,
                task_id=name,
                allow_no_scope=allow_no_scope,
                waivers=waivers,
                repository=repository,
            )
            backlog.findings += warnings
        except Invalid as invalid:
            backlog.findings += invalid.findings
    dependencies = _Dependencies(world, known, paths)
    _link(backlog, known, dependencies)
    if errors_in(backlog.findings):
        raise InvalidBacklog(backlog.findings, {ticket.name: name for name, ticket in wanted})
    backlog.recovered = [name for name in backlog.tasks if closeout_of_lost_task(world, name)]
    _hold_back(world, backlog, known, dependencies)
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


def _changed_since(world: World, name: str, ticket: Ticket) -> list[Diagnostic]:
    """An edit that reaches nobody, or another ticket with the same id, must not pass in silence."""
    with contextlib.suppress(Refused):  # `status` tells of a damaged record.
        task = world.find(Task, name)
        if task and task.spec.prompt_digest != digest(ticket.title_and_prompt()[1]):
            verb = "edit" if not task.final else "retry" if task.state is not TaskState.DONE else None
            way_on = f"`reconcile {verb} {name} --file FILE` gives it this one, and " if verb else ""
            message = f"the task {name} has another text; {way_on}a new task_id makes this a task of its own"
            return [Diagnostic(ticket.name, 1, None, "id", "warning", message)]
    return []


def _readable_tickets(folders: Iterable[Path]) -> dict[str, Ticket]:
    """They are only looked up, so one that cannot be read is simply not found."""
    found: dict[str, Ticket] = {}
    for folder in folders:
        with contextlib.suppress(OSError, Refused):
            for path in tickets_in(folder)[0]:
                with contextlib.suppress(Invalid):
                    found.setdefault((ticket := load_ticket(path)).id, ticket)
    return found


class _Dependencies:
    """Finds the ticket or task that a dependency means, and says what keeps it from being met."""

    def __init__(self, world: World, given: Mapping[str, Ticket], paths: Sequence[Path]) -> None:
        self._world, self._given, self._names = world, given, Names(given)
        self._folders = dict.fromkeys(Path(os.path.abspath(path if path.is_dir() else path.parent)) for path in paths)
        self._completed = [shelf for folder in self._folders for shelf in shelves_of(folder)[0]]
        self._archives = [shelf for folder in self._folders for shelf in shelves_of(folder)[1]]

    @cached_property
    def _nearby(self) -> dict[str, Ticket]:
        """The tickets beside those that were given, and those that were moved away. They are read only if needed."""
        return _readable_tickets([*self._folders, *self._completed, *self._archives])

    @cached_property
    def _nearby_names(self) -> Names:
        return Names(self._nearby)

    def meant_by(self, written: str) -> list[str]:
        """The ids. A name that means nothing stays as it was written."""
        if found := self._names.named(written):
            return found
        earlier = (name for name in (written, written.lower(), Ticket.id_for(written)) if not id_problem(name))
        return (
            [name for name in dict.fromkeys(earlier) if id_taken(self._world, name)][:1]
            or self._nearby_names.named(written)
            or self._names.numbered(written)
            or self._nearby_names.numbered(written)
            or [written]
        )

    def problem_with(self, name: str) -> str | None:
        """Why nothing can be dispatched to come after it. What we know of its task counts before its ticket's word."""
        if (lacking := obstacle(self._world, name)) is None:
            return None
        if lacking.lack is Lack.NO_RECORD and (ticket := self._given.get(name) or self._nearby.get(name)):
            folder = ticket.path.parent
            is_dropped = folder in self._archives or (ticket.finished and not ticket.is_done)
            if is_dropped:
                why = "it is archived" if folder in self._archives else ticket.finished
                return f"it depends on {name}, which was not done ({why}). Reopen that, or remove it from depends_on"
            if ticket.is_done or folder in self._completed:
                return None
            if id_problem(name) or not id_taken(self._world, name):
                return f"it depends on {name}, which has not been dispatched. Dispatch {ticket.name} first, or with it"
        return f"it depends on {lacking}. {lacking.way_on}"


def tasks_to_wait_for(
    world: World, written: Sequence[str], paths: Sequence[Path], *, must_be_met: bool
) -> tuple[str, ...]:
    """The tasks that these dependencies of one file mean. One that is met with no task is left out."""
    dependencies = _Dependencies(world, {}, paths)
    names = dict.fromkeys(name for need in written for name in dependencies.meant_by(need))
    for problem in filter(None, map(dependencies.problem_with, names if must_be_met else ())):
        raise Refused(f"nothing was changed: {problem}")
    return tuple(name for name in names if not id_problem(name) and world.find(Task, name))


def _link(backlog: Backlog, known: Mapping[str, Ticket], dependencies: _Dependencies) -> None:
    """Turn each dependency into the id of a task."""
    for name, task in backlog.tasks.items():
        needs = (need for written in task.depends_on for need in dependencies.meant_by(written))
        backlog.tasks[name] = replace(task, depends_on=tuple(dict.fromkeys(needs)))
    backlog.findings += cycle_findings({name: task.depends_on for name, task in backlog.tasks.items()}, known)


def _hold_back(world: World, backlog: Backlog, known: Mapping[str, Ticket], dependencies: _Dependencies) -> None:
    """Leave in its folder each ticket that depends on missing work, for a night when that has been put right."""
    causes: dict[str, str] = {}
    without_task: set[str] = set()
    for name in TopologicalSorter({name: task.depends_on for name, task in backlog.tasks.items()}).static_order():
        task = backlog.tasks.get(name)
        if task is None or name in backlog.recovered:
            if cause := dependencies.problem_with(name):
                causes[name] = cause
            elif task is None and (id_problem(name) or not world.find(Task, name)):
                without_task.add(name)  # It is met, and there is no task to wait for.
        elif cause := next((causes[need] for need in task.depends_on if need in causes), None):
            if name not in backlog.from_folders:
                raise Refused(f"{name} was not dispatched: {cause}")
            causes[name] = cause
            del backlog.tasks[name]
            backlog.skipped.append(Skipped(known[name].name, name, cause))
            backlog.held.append(HeldTicket(id=name, file=known[name].name, reason=cause))
            backlog.findings.append(known[name].finding("depends_on", f"it is not dispatched yet: {cause}"))
    for name, task in backlog.tasks.items():
        backlog.tasks[name] = replace(task, depends_on=tuple(n for n in task.depends_on if n not in without_task))
