"""Reads a task's new file, for `edit` and `retry --file`. It takes no lock and writes nothing."""

from collections.abc import Mapping
from pathlib import Path

from reconciler.api.backlog import tasks_to_wait_for
from reconciler.config.compiled import digest
from reconciler.config.findings import Diagnostic
from reconciler.config.repositories import with_defaults
from reconciler.config.settings import DefaultResources, Settings
from reconciler.config.task_file import compile_task, load_ticket, read_ticket
from reconciler.config.team_rules import team_problems
from reconciler.config.ticket import Ticket
from reconciler.config.values import replace
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.merge.handlers.commits import require_repositories
from reconciler.people.controllers.stepping_in.editing import Rewrite
from reconciler.people.controllers.stepping_in.stopped import named_task
from reconciler.tasks.model.queues import pool_of
from reconciler.tasks.model.view import TaskView


def read_rewrite(
    reconciler: Reconciler, name: str, source: Path | str, waivers: Mapping[str, str] = {}
) -> tuple[Rewrite, list[Diagnostic]]:
    """The new file of a task, from its path or its text, and the warnings. Raises Invalid if it has an error."""
    world = reconciler.look()
    task = named_task(world, name)
    if task.run:
        raise Refused(f"{name} has its text and its terms from the run {task.run}. A note can tell its agent more")
    if not task.spec.prompt_digest:
        raise Refused(f"{name} has no agent, and no text to change")
    ticket = load_ticket(source) if isinstance(source, Path) else read_ticket(source, name)
    if "task_id" in ticket.document.top_keys and ticket.id != name:
        raise Refused(f"the task_id of {ticket.name} is not {name}, so nothing was changed. A task keeps its id")
    # A waiver was given for the text that its approver had read.
    has_same_text = digest(ticket.title_and_prompt()[1]) == task.spec.prompt_digest
    file, warnings = compile_task(
        ticket,
        () if _names_other_teams(ticket, task, world.settings) else pool_of(task),
        _with_its_defaults(world.settings, task),
        task_id=name,
        repository=task.spec.repository,
        allow_no_scope=task.spec.scope is None,
        waivers={**(task.spec.waivers if has_same_text else {}), **waivers},
    )
    if file.spec.repository != task.spec.repository:
        raise Refused(f"{ticket.name} names another repository, so nothing was changed. Dispatch it as a new task")
    if file.spec.scope and file.spec.scope != task.spec.scope:
        require_repositories(reconciler.context, [file.spec])
    if not (ticket.document.top_keys or ticket.other_keys):
        return Rewrite(file=replace(file, depends_on=()), is_text_only=True), warnings
    folders, before, now = [source] if isinstance(source, Path) else [], task.spec.ticket.depends_on, file.depends_on
    added = tasks_to_wait_for(world, [need for need in now if need not in before], folders, must_be_met=True)
    dropped = tasks_to_wait_for(world, [need for need in before if need not in now], folders, must_be_met=False)
    return Rewrite(file=replace(file, depends_on=added), no_longer_after=dropped), warnings


def _names_other_teams(ticket: Ticket, task: TaskView, settings: Settings) -> bool:
    """Whether the file's `team` has been edited. If not, whatever has overruled it since still holds."""
    named = ticket.teams()
    has_usable = any(not any(team_problems(team, settings, prompt=True)) for team in named)
    return has_usable and tuple(named) != task.spec.ticket.teams


def _with_its_defaults(settings: Settings, task: TaskView) -> Settings:
    """A file that names no scope keeps the task's, and today's default is no reason to change its merge policy."""
    scope = task.spec.scope
    kept = scope and DefaultResources(**{key: getattr(scope, key) for key in DefaultResources.__struct_fields__})
    policy = (task.terms or settings.repository).merge_policy
    return with_defaults(settings, task.spec.repository, kept, policy)
