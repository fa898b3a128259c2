"""Holds the task files that an agent has written to the ceiling of its step.

An agent's tasks are data: they may narrow the operator's terms, and never widen them. What asks for more is a finding,
so that the planner learns of it. What a task leaves unsaid comes from the ceiling, and the ceiling's globs travel with
each task's scope, so a glob that gets past the comparison here still lands nothing outside them.
"""

import re
import shlex
from collections.abc import Sequence

from reconciler.config.backlog import Names, cycle_findings, shared_ids
from reconciler.config.compiled import Argv, Ceiling, MergePolicy, Review, Scope, TaskFile, TaskSpec
from reconciler.config.findings import Diagnostic, Invalid, errors_in
from reconciler.config.guards.globs import broken_rule, lies_within
from reconciler.config.guards.ids import TASK_MAX
from reconciler.config.repositories import with_defaults
from reconciler.config.settings import DefaultResources, Settings
from reconciler.config.stages import start_order
from reconciler.config.task_file import compile_task
from reconciler.config.ticket import Ticket
from reconciler.config.values import replace

NO_WEAKER_THAN: dict[MergePolicy, tuple[MergePolicy, ...]] = {
    "auto": ("auto", "tiered", "manual", "pr", "none"),
    "tiered": ("tiered", "manual", "pr", "none"),
    "manual": ("manual", "none"),  # A pull request is pushed before anybody has approved it.
    "pr": ("pr", "none"),
    "none": ("none",),
}
_UNUSABLE = ("team", "priority", "depends_on", "title", "unknown_key")
"""A person's ticket gets a warning for these. A planner was told how to write them, and can mend them."""
_ROOM_FOR_A_HELPER = len(".examiner-99")


def check_plan(
    tickets: Sequence[Ticket],
    planner_id: str,
    planner: TaskSpec,
    checks: tuple[Argv, ...],
    settings: Settings,
    tokens_left: int,
) -> list[TaskFile]:
    """The tasks in the order in which they would start. Raises Invalid with every finding.

    `checks` are the repository's and the step's. Every task must pass them all.
    """
    if (ceiling := planner.spawns) is None:
        raise ValueError(f"{planner_id} spawns nothing")
    findings, tasks = list(shared_ids((ticket.id, ticket) for ticket in tickets)), dict[str, TaskFile]()
    by_id, settings = {ticket.id: ticket for ticket in tickets}, _under(ceiling, settings)
    names, attempts_max = Names(by_id), max(planner.attempts or 0, settings.limits.attempts_per_step)
    for ticket in tickets:
        _check_name(ticket, planner_id)
        try:
            task, warnings = compile_task(
                ticket, _teams(ticket, ceiling, planner.review), settings, repository=ceiling.repository
            )
        except Invalid as invalid:
            findings += invalid.findings
            continue
        findings += [_as_error(found) for found in warnings if found.rule in _UNUSABLE]
        task = replace(task, spec=_held_to(ticket, task.spec, planner, ceiling, checks, attempts_max))
        tasks[task.id] = replace(task, depends_on=_linked(ticket, task, names))
        findings += errors_in(ticket.document.findings)
    findings += cycle_findings({name: task.depends_on for name, task in tasks.items()}, by_id)
    findings += _budget_findings(list(tasks.values()), settings, tokens_left)
    if errors := errors_in(findings):
        raise Invalid(dict.fromkeys(errors))
    unclaimed = tokens_left - sum(task.token_budget or 0 for task in tasks.values())
    share = unclaimed // max(1, sum(not task.token_budget for task in tasks.values()))
    share = min(share, settings.limits.task_tokens, settings.limits.daily_tokens)
    return [replace(task, token_budget=task.token_budget or share) for task in start_order(list(tasks.values()))]


def _as_error(found: Diagnostic) -> Diagnostic:
    return Diagnostic(found.file, found.line, None, found.rule, "error", found.message)


def _under(ceiling: Ceiling, settings: Settings) -> Settings:
    """The ceiling is where a planned task's defaults come from."""
    scope = ceiling.scope
    default = DefaultResources(paths=scope.paths, forbidden_paths=(), commands=None, ttl_hours=None, merge_policy=None)
    return with_defaults(settings, ceiling.repository, default, scope.merge_policy)


def _check_name(ticket: Ticket, planner_id: str) -> None:
    if len(planner_id) + 1 + len(ticket.id) + _ROOM_FOR_A_HELPER > TASK_MAX:
        ticket.document.report((), "id", "its name is too long to follow the step's id; shorten it")
    elif re.search(r"(?:^|\.)review-\d+$", ticket.id):
        ticket.document.report((), "id", "a name that ends in review-N is kept for reviews; rename it")
    elif re.search(r"(?:^|\.)examiner(?:-\d+)?$", ticket.id):
        ticket.document.report((), "id", "a name that ends in examiner is kept for examiners; rename it")


def _teams(ticket: Ticket, ceiling: Ceiling, review: Review | None) -> Sequence[str]:
    named = ticket.teams()
    if review and named == [review.team]:
        message = f"team '{review.team}' reviews every task, so it can write none"
        ticket.document.add([_as_error(ticket.finding("team", message))])
    for team in named:
        if team not in ceiling.teams:
            message = f"team '{team}' is not among those of the ceiling ({', '.join(ceiling.teams)})"
            ticket.document.add([_as_error(ticket.finding("team", message))])
    pool = [team for team in named if team in ceiling.teams] or ceiling.teams
    return [team for team in pool if not (review and team == review.team)] or pool


def _linked(ticket: Ticket, task: TaskFile, names: Names) -> tuple[str, ...]:
    for written in task.depends_on:
        if not names.named(written):
            message = f"depends_on names '{written}', which is no task of this plan"
            ticket.document.add([_as_error(ticket.finding("depends_on", message))])
    return tuple(dict.fromkeys(need for written in task.depends_on for need in names.named(written)))


def _held_to(
    ticket: Ticket, spec: TaskSpec, planner: TaskSpec, ceiling: Ceiling, checks: tuple[Argv, ...], attempts_max: int
) -> TaskSpec:
    report, review = ticket.document.report, planner.review or spec.review
    if spec.replace_verify or (spec.verify == () and checks):
        report(("verify",), "verify", "verify cannot be replaced or turned off; a task may only add commands to it")
    if spec.attempts and spec.attempts > attempts_max:
        report(("attempts",), "attempts", f"attempts is past the ceiling of {attempts_max}")
    for command in spec.verify or ():
        if command not in checks and not _may_run(shlex.join(command), ceiling.scope):
            report(("verify",), "verify", f"'{shlex.join(command)}' is not among the ceiling's commands")
    if planner.review and spec.review not in (None, planner.review):
        report(("review",), "review", f"every task is reviewed by team {planner.review.team}; leave `review` out")
    elif spec.review and not planner.review and spec.review.team not in ceiling.teams:
        report(("review",), "review", f"team '{spec.review.team}' is not among those of the ceiling")
    if spec.repository != ceiling.repository:
        report((), "repository", "every task of this plan works in one repository; leave `repository` out")
    if spec.examiner not in (None, planner.examiner):
        report(("examiner",), "examiner", "the operator chooses the examiner; leave `examiner` out")
    return replace(
        spec,
        scope=spec.scope and _scope_within(ticket, spec.scope, ceiling.scope),
        verify=(*(planner.verify or ()), *(spec.verify or ())) or None,
        replace_verify=planner.replace_verify,
        review=review,
        prove=planner.prove or spec.prove or None,  # A planner may ask for more than the repository does, never less.
        skips_review=False,
        examiner=planner.examiner,
        skips_examiner=planner.skips_examiner,
        pins=spec.pins | planner.pins,
        placeholders=planner.placeholders,
    )


def _may_run(command: str, most: Scope) -> bool:
    rules = most.commands
    return rules is None or any(f"{command} ".startswith(f"{rule.removesuffix(' *')} ") for rule in rules)


def _scope_within(ticket: Ticket, scope: Scope, most: Scope) -> Scope:
    def report(key: str, message: str) -> None:
        ticket.document.report(("allowed_resources", key), key, message)

    for pattern in scope.paths:
        if not lies_within(pattern, most.paths):
            report("paths", f"'{pattern}' reaches outside the ceiling ({', '.join(most.paths) or 'read-only'})")
        elif pattern not in most.paths and broken_rule(pattern, most.paths, most.forbidden_paths) == "forbidden_paths":
            report("paths", f"'{pattern}' is among the ceiling's forbidden_paths ({', '.join(most.forbidden_paths)})")
    if scope.merge_policy not in (policies := NO_WEAKER_THAN[most.merge_policy]):
        report("merge_policy", f"merge_policy {scope.merge_policy} exceeds the ceiling; use {' or '.join(policies)}")
    for command in scope.commands or ():
        if not _may_run(command, most):
            report("commands", f"'{command}' is not among the ceiling's commands")
    if most.ttl_hours and (scope.ttl_hours or 0) > most.ttl_hours:
        report("ttl_hours", f"ttl_hours is past the ceiling of {most.ttl_hours:g}")
    return replace(
        scope,
        forbidden_paths=tuple(dict.fromkeys((*most.forbidden_paths, *scope.forbidden_paths))),
        commands=most.commands if scope.commands is None else scope.commands,
        ttl_hours=scope.ttl_hours or most.ttl_hours,
        ceiling=most.paths,
    )


def _budget_findings(tasks: Sequence[TaskFile], settings: Settings, tokens_left: int) -> list[Diagnostic]:
    daily, wanted = settings.limits.daily_tokens, sum(task.token_budget or 1 for task in tasks)
    problems = [
        f"the token_budget of {task.id} is more than the daily limit of {daily:,}"
        for task in tasks
        if (task.token_budget or 0) > daily
    ]
    if wanted > tokens_left:
        problems.append(f"the tasks' token_budget adds up to {wanted:,}, and the run has {tokens_left:,} left")
    return [Diagnostic("the plan", 1, None, "token_budget", "error", problem) for problem in problems]
