"""Markdown task files: a prompt, with its terms in front matter or in a fenced YAML block."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from reconciler.config.compile import title_of
from reconciler.config.compiled import TaskFile, TicketKeys, digest
from reconciler.config.document import quotable, read_source
from reconciler.config.fields import Positive, StepId
from reconciler.config.findings import Diagnostic, Invalid, errors_in, in_order
from reconciler.config.guards.ids import STEP_MAX, id_problem
from reconciler.config.guards.text import printable
from reconciler.config.guards.waivers import Objection, injection_objections, secret_objections
from reconciler.config.limits import PROMPT_BYTES_MAX
from reconciler.config.parsing import parse
from reconciler.config.repositories import repository_named
from reconciler.config.settings import Settings
from reconciler.config.team_rules import SCOPE_EXAMPLE, check_work_keys, settings_for, team_problems
from reconciler.config.text_rules import ON_DISPATCH, as_findings
from reconciler.config.ticket import Ticket
from reconciler.config.values import replace
from reconciler.config.work_keys import AllowedResources, WorkKeys, compile_work_keys


class TaskTerms(WorkKeys):
    """The keys of a task file that we read. Any others are the author's own."""

    task_id: StepId | None = None
    token_budget: Positive | None = None
    title: Any = None
    """A title for the agent and the commit. Default: the first heading."""
    team: Any = None
    """A team, or a list of which the first with a free slot runs it. `--team` wins."""
    priority: Any = None
    """A whole number, or a word such as high. A higher one starts first."""
    depends_on: Any = None
    """Tickets or tasks that must be done first."""
    repository: Any = None
    """One of `repositories`. Default: that of `--repository`, or else `repository`."""


_LOOSE = ("title", "team", "priority", "depends_on", "repository")
_STRICT = tuple(key for key in TaskTerms.model_fields if key not in _LOOSE)
"""A mistake in one of these refuses the file. `Ticket` reads the others."""
_UNDER_SCOPE = ("forbidden_paths", "merge_policy", "ttl_hours")
_MEANT_AS = {
    **dict.fromkeys(("retries", "max_retries", "max_attempts", "attempts_per_step", "tries"), "attempts"),
    **dict.fromkeys(("timeout", "timeout_seconds", "timeout_hours", "time_limit"), "timeout_minutes"),
    **dict.fromkeys(("max_tokens", "task_tokens", "token_limit", "token_estimate", "tokens"), "token_budget"),
    **dict.fromkeys(("budget", "budget_usd", "max_usd", "max_cost", "max_budget_usd", "daily_usd"), "token_budget"),
    **dict.fromkeys(("verify_command", "test_command", "required_verify"), "verify"),
    **dict.fromkeys(("target_team", "teams", "pool"), "team"),
    **dict.fromkeys(("after", "needs", "depend_upon"), "depends_on"),
    **dict.fromkeys(("review_team", "review_by"), "review"),
    **dict.fromkeys(("allowed_paths", "allowed_files"), "allowed_resources"),
}
_NOT_FOR_A_TASK = {
    **dict.fromkeys(
        ("best_of", "best_of_n", "candidates", "samples"),
        "a task has one agent at a time; `attempts` and `review` are the nearest that there is",
    ),
    **dict.fromkeys(
        ("model", "agent", "sandbox", "fallback", "stronger", "hosts", "max_window_percent"),
        "it is a setting of a team in reconciler.yaml, and a task chooses its `team`",
    ),
    **dict.fromkeys(
        ("setup", "health_probe", "tiered", "min_evidence", "protected_paths", "test_paths"),
        "it is a setting of the repository in reconciler.yaml",
    ),
    **dict.fromkeys(("spawns", "gates", "inject_context", "triggers"), "only a pipeline has it"),
    **dict.fromkeys(("waive", "waivers"), "a task file cannot waive a guard; a person does that with `--waive`"),
}
"""Keys that a person may well expect us to read, each with why we do not."""
_ANY_SCOPE_KEY = re.compile(r"(?m)^[^\w\n`]*+allowed_resources[^\w\n]{0,4}[:=\]]")
_NEAR_MISSES_MAX = 200


def load_ticket(path: Path) -> Ticket:
    name = printable(str(path))
    return read_ticket(read_source(path, name, PROMPT_BYTES_MAX), name, Path(os.path.abspath(path)))


def read_ticket(text: str, name: str, path: Path | None = None) -> Ticket:
    return Ticket(_as_read_from_a_file(text, name), name, _STRICT, path)


def load_task_file(
    path: Path,
    team: str,
    settings: Settings,
    *,
    task_id: str | None = None,
    allow_no_scope: bool = False,
    waivers: Mapping[str, str] = {},
) -> tuple[TaskFile, list[Diagnostic]]:
    ticket = load_ticket(path)
    return compile_task(ticket, [team], settings, task_id=task_id, allow_no_scope=allow_no_scope, waivers=waivers)


def parse_task(
    text: str,
    name: str,
    team: str,
    settings: Settings,
    *,
    task_id: str | None = None,
    allow_no_scope: bool = False,
    waivers: Mapping[str, str] = {},
) -> tuple[TaskFile, list[Diagnostic]]:
    """Parse a task that has no file, and so no name to make an id of unless `name` is fit for one."""
    ticket = read_ticket(text, name)
    task_id = task_id or (ticket.id if "task_id" in ticket.document.top_keys else Path(name).stem)
    return compile_task(ticket, [team], settings, task_id=task_id, allow_no_scope=allow_no_scope, waivers=waivers)


def compile_task(
    ticket: Ticket,
    teams: Sequence[str],
    settings: Settings,
    *,
    task_id: str | None = None,
    allow_no_scope: bool = False,
    waivers: Mapping[str, str] = {},
    repository: str = "",
) -> tuple[TaskFile, list[Diagnostic]]:
    """The assignment and its warnings. Raises Invalid with every finding if there is an error.

    `teams` win over the file's own, and `repository` is for a file that names none. Waivers come from the caller
    alone: an agent may have written the text.
    """
    document = ticket.document
    terms, written = parse(TaskTerms, document), _repository_of(ticket, settings) or repository
    place = repository_named(settings, written) or ""
    if written or terms.allowed_resources or not allow_no_scope:
        settings = settings_for(written, settings, document, ())
    if any(finding.rule == "repository" for finding in errors_in(document.findings)):
        raise Invalid(list(in_order(document.findings)))  # Its default scope and policy are not known.
    # Work with no scope runs in the workspace, and so in no further repository.
    terms = _with_a_scope(terms, ticket, settings, allow_no_scope=allow_no_scope and not place)
    title, prompt = ticket.title_and_prompt()
    document.add(as_findings(_objections(ticket, prompt), ticket.name, waivers, ON_DISPATCH))
    named = ticket.teams()
    pool = _pool(ticket, named, teams, settings, terms)
    for team in pool or [""]:
        check_work_keys(terms, team, settings, document, ())
    if not prompt:
        document.report((), "prompt", "the file has no text for the agent")
    chosen, priority, depends_on = task_id or ticket.id, ticket.priority(), ticket.depends_on()
    if (problem := id_problem(chosen, STEP_MAX)) and chosen != document.data.get("task_id"):
        document.report((), "id", f"'{chosen}' cannot be the task's id, so give it another, as with task_id: {problem}")
    findings = list(in_order(document.findings))
    if errors_in(findings):
        raise Invalid(findings)
    spec = replace(
        compile_work_keys(terms, settings.repository.merge_policy),
        prompt_digest=digest(prompt),
        title=title_of(title),
        repository=place,
        waivers=dict(waivers),
        priority=priority,
        pool=tuple(pool) if len(pool) > 1 else (),
        ticket=TicketKeys(
            teams=tuple(named), priority=priority, token_budget=terms.token_budget, depends_on=tuple(depends_on)
        ),
    )
    task = TaskFile(id=chosen, spec=spec, text=prompt, token_budget=terms.token_budget)
    return replace(task, team=pool[0], depends_on=tuple(depends_on)), findings


def _repository_of(ticket: Ticket, settings: Settings) -> str:
    """Trackers write this key too, so it refuses no file in a workspace that has only one repository."""
    written = ticket.repository
    if written and not settings.repositories:
        ticket.warn("repository", "`repository` has no effect here, since reconciler.yaml has no `repositories`")
    return written if settings.repositories else ""


def _objections(ticket: Ticket, prompt: str) -> list[Objection]:
    """A title may come from the file's name, or be spelled with YAML's escapes, so it is looked at by itself."""
    in_file = secret_objections(ticket.text) + injection_objections(ticket.text)
    added, rules = prompt.removesuffix(ticket.body), {found.rule for found in in_file}
    in_title = secret_objections(added) + injection_objections(added) if added else []
    return in_file + [found._replace(line=1) for found in in_title if found.rule not in rules]


def _pool(
    ticket: Ticket, named: Sequence[str], given: Sequence[str], settings: Settings, terms: TaskTerms
) -> list[str]:
    def is_usable(team: str) -> bool:
        return not any(team_problems(team, settings, prompt=True))

    for team in named:
        for problem in team_problems(team, settings, prompt=True):
            ticket.warn("team", f"{problem}; it is left out")
    for team in given:
        for problem in team_problems(team, settings, prompt=True):
            ticket.document.report((), "team", problem)
    pool = list(dict.fromkeys(given or filter(is_usable, named)))
    if not pool and len(pool := list(filter(is_usable, settings.teams))) != 1:
        choices = ", ".join(pool) or "no team has an agent yet"
        ticket.document.report((), "team", f"it has no team; pass --team, or set `team` ({choices})")
    # A team cannot review its own work.
    return [team for team in pool if not (terms.review and team == terms.review.team)] or pool


def _with_a_scope(terms: TaskTerms, ticket: Ticket, settings: Settings, *, allow_no_scope: bool) -> TaskTerms:
    """The default scope is for a file that says nothing of one. It must not stand in for one that is miswritten."""
    document, default = ticket.document, settings.repository.default_resources
    miswritten = _point_out_unread_keys(ticket) or _ANY_SCOPE_KEY.search(ticket.text)
    if "allowed_resources" in terms.model_fields_set:
        return terms
    if default and not miswritten:
        return terms.model_copy(update={"allowed_resources": AllowedResources.model_construct(**asdict(default))})
    if allow_no_scope and not default:
        message = "there is no allowed_resources: the task works in the workspace, with no scope guard"
        document.report((), "allowed_resources", message, "warning")
    else:
        other_ways = "" if default else ", set repository.default_resources, or pass --allow-no-scope"
        message = f"there is no allowed_resources. Put this at the top of the file{other_ways}:\n\n"
        document.add(
            [Diagnostic(ticket.name, 1, None, "allowed_resources", "error", f"{message}---\n{SCOPE_EXAMPLE}\n---\n")]
        )
    return terms


def _as_read_from_a_file(text: str, name: str) -> str:
    """Text that came by another way gets a file's limit and line ends."""
    data = text.encode(errors="replace")
    if len(data) > PROMPT_BYTES_MAX:
        problem = f"is larger than the limit of {PROMPT_BYTES_MAX // 1024:,} KiB"
    elif "\0" in text:
        problem = "holds NUL characters; save it as UTF-8 text"
    else:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    raise Invalid([Diagnostic(name, 1, None, "file", "error", f"the file {problem}")])


def _point_out_unread_keys(ticket: Ticket) -> bool:
    """The author's own keys are none of our business, unless they look meant for us. Says if one was for a scope."""
    for_a_scope = False
    for key, found in list(ticket.other_keys.items())[:_NEAR_MISSES_MAX]:
        spelled = re.sub(r"[- ]|(?<=[a-z])(?=[A-Z])", "_", key[:200]).lower()
        unread = [*_STRICT, *(["priority"] if spelled != "priority" else [])]
        close = difflib.get_close_matches(spelled, unread, n=1, cutoff=0.9)
        if spelled in _NOT_FOR_A_TASK:
            why = _NOT_FOR_A_TASK[spelled]
        elif spelled in _MEANT_AS:
            why = f"did you mean '{_MEANT_AS[spelled]}'?"
        elif key in _UNDER_SCOPE:
            why = "it belongs under allowed_resources, so indent it"
        elif close:
            why = f"did you mean '{close[0]}'?"
        else:
            continue
        for_a_scope |= key in _UNDER_SCOPE or "allowed_resources" in (*close, _MEANT_AS.get(spelled))
        message = quotable(f"'{key}' has no effect here: {why}", 400)
        ticket.document.add([Diagnostic(ticket.name, found.line, None, "unknown_key", "warning", message)])
    return for_a_scope
