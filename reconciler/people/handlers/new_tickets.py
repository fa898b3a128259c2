"""Makes a task file of a ticket that a person has typed into the chat or the dashboard."""

import json
from collections.abc import Sequence

import msgspec

from reconciler.config.compiled import digest
from reconciler.config.findings import Invalid, errors_in
from reconciler.config.repositories import about, key_of, repositories_in_use, repository_named
from reconciler.config.settings import DefaultResources, Settings
from reconciler.config.task_file import compile_task, read_ticket
from reconciler.config.team_rules import team_problems
from reconciler.config.ticket import Ticket, slug_of
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.merge.handlers.commits import require_repositories
from reconciler.people.model.messaging import NewTicket, ReadTicket
from reconciler.store.context import Context

_NAME = "_"  # A ticket with no heading takes its title from its name, if that has words.
_ID_WORDS_MAX = 24


def teams_with_agents(settings: Settings) -> list[str]:
    return [name for name in settings.teams if not any(team_problems(name, settings, prompt=True))]


def new_ticket(
    context: Context, text: str, team: str = "", paths: Sequence[str] = (), repository: str = ""
) -> NewTicket:
    """`paths` stand in for those of the default scope. With no team, the first that has an agent gets the ticket."""
    settings = context.settings
    try:
        ticket = read_ticket(text, _NAME)
        place = repository_named(settings, ticket.repository or repository) or ""
        default = about(settings, place).repository.default_resources
        if paths and (ticket.document.top_keys or ticket.other_keys):
            raise Refused("it has front matter, so give its paths there, under allowed_resources")
        if paths:
            ticket = read_ticket(_scope_block(default, paths) + text, _NAME)
        elif not (default or "allowed_resources" in ticket.document.top_keys) and place in repositories_in_use(
            settings
        ):
            where = ".".join(key_of(place))
            raise Refused(f"it names no paths that it may change, and reconciler.yaml has no {where}.default_resources")
        teams = [team] if team else [] if ticket.teams() else teams_with_agents(settings)[:1]
        task_file, warnings = compile_task(ticket, teams, settings, task_id=_id_of(ticket), repository=repository)
        require_repositories(context, [task_file.spec])
    except Invalid as invalid:
        return NewTicket(remarks=tuple(error.message for error in errors_in(invalid.findings)))
    except Refused as refusal:
        return NewTicket(remarks=(str(refusal),))
    return NewTicket(task_file=task_file, remarks=tuple(warning.message for warning in warnings))


def read_typed_ticket(context: Context, job: ReadTicket) -> NewTicket:
    return new_ticket(context, job.text)


def _scope_block(default: DefaultResources | None, paths: Sequence[str]) -> str:
    """The paths go through the validator as front matter, with all the other rules of the default scope."""
    scope = replace(default or DefaultResources(paths=()), paths=tuple(paths))
    return f"---\nallowed_resources: {json.dumps(msgspec.to_builtins(scope), ensure_ascii=False)}\n---\n"


def _id_of(ticket: Ticket) -> str:
    """An id that is short enough to type on a phone, and is the same for the same text."""
    if "task_id" in ticket.document.top_keys:
        return ticket.id
    words = slug_of(ticket.title_and_prompt()[0][:200]).rpartition("-")[0]
    return f"{words[:_ID_WORDS_MAX].rstrip('-')}-{digest(ticket.text)[:4]}"
