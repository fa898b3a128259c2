"""What needs a person: one list for `status`, the digest, the chat and the dashboard.

Each item says what it is, shows the evidence, and names the command that moves it. What waits for an answer comes
first, since work stands still behind it. Failures come last, and stay until they are dismissed or retried.
"""

import shlex
from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from typing import Literal

from reconciler.checks.model.evidence import failure_among
from reconciler.checks.model.wording import (
    ChangeEvidence,
    change_evidence,
    evidence_in_words,
    failed_exam_in_words,
    files_in_words,
    findings_in_words,
)
from reconciler.config.guards.text import one_line, shortened
from reconciler.config.placeholders import fill
from reconciler.config.terms import differences, present_terms
from reconciler.config.values import Value, replace
from reconciler.core.notices import clean
from reconciler.core.reason import Action, Reason, as_reason
from reconciler.core.wording import is_rejection, state_in_words
from reconciler.core.world import World
from reconciler.merge.controllers.footing import changes_under
from reconciler.merge.model.change import Change, ChangeState
from reconciler.people.controllers.actions import actions_for, after_a_failure
from reconciler.people.controllers.input_requests import all_waiting
from reconciler.people.model.dealings import CHECKS_ONLY, Verb
from reconciler.people.model.input_request import OpenFailure, approval_fingerprint
from reconciler.pipelines.model.run import Gate, Run, Step
from reconciler.tasks.controllers.admission import person_needed
from reconciler.tasks.controllers.lookup import repository_label, task_view
from reconciler.tasks.model.task import Task, TaskRole, TaskState, pull_request_of, terms_of
from reconciler.tasks.model.usage import NOTHING, Usage
from reconciler.tasks.model.view import TaskView, change_of

NeedKind = Literal["question", "approval", "gate", "escalation", "blocked", "pull request", "taken", "failure"]

_LIKELIEST: dict[NeedKind, tuple[Verb, ...]] = {
    "question": (Verb.ANSWER,),
    "approval": (Verb.APPROVE, Verb.REVISE, Verb.REJECT),
    "escalation": (Verb.APPROVE, Verb.RETRY, Verb.DISMISS),
    "blocked": (Verb.CANCEL,),
    "pull request": (Verb.REVISE,),
    "taken": (Verb.SUBMIT, Verb.CANCEL),
}
"""Of all that can be done about a task, a list has room only for these."""
_PLAN_LINES_MAX = 20
_LINE_MAX = 600
_STEPS_NAMED_MAX = 100  # More than a line has room for, so a list that is cut ends in an ellipsis.


class Need(Value, frozen=True, kw_only=True):
    kind: NeedKind
    id: str
    title: str
    state: str
    team: str = ""
    repository: str | None = None
    run: str | None = None
    since: float
    reason: Reason
    evidence: tuple[str, ...] = ()
    actions: tuple[Action, ...]
    """The likeliest ways to move it."""
    look: Action | None = None
    """What to look at before choosing one."""
    advice: str = ""
    """What would move it that is none of our commands."""
    fingerprint: str
    change: ChangeEvidence | None = None
    of_plan: bool = False
    """What waits is a plan, and not a change."""
    usage: Usage = NOTHING
    """What it has cost, if it has ended. A report lists such a task only here."""

    @property
    def headline(self) -> str:
        """The reason, to stand above the evidence and so without the line of it that the reason quotes."""
        quoted, said = (f": {line[2:]}" for line in self.evidence if line.startswith("> ")), self.reason.brief
        return said.replace(max((line for line in quoted if line in said), key=len, default=""), "")

    @property
    def action(self) -> str:
        """All of that in one line."""
        *others, last = map(str, self.actions)
        choices = f"{', '.join(others)} or {last}" if others else last
        return (f"{self.look}, then " if self.look else "") + (f"{self.advice} " if self.advice else "") + choices

    def as_json(self) -> dict[str, object]:
        shown = ("id", "kind", "repository", "title", "state", "reason", "evidence", "action", "actions")
        return {name: getattr(self, name) for name in shown}


def needs_you(world: World) -> list[Need]:
    waiting = [
        _gate(world, asking) if isinstance(asking, Gate) else _waiting_task(world, asking)
        for asking in all_waiting(world)
    ]
    blocked = [_blocked(world, task_view(world, change)) for change in world.records.of(Change, ChangeState.BLOCKED)]
    proposed = [
        _proposed(world, task_view(world, change)) for change in world.records.of(Change, ChangeState.AWAITING_MERGE)
    ]
    taken = [_taken(world, task_view(world, task)) for task in world.records.of(Task, TaskState.TAKEN)]
    needs = [*waiting, *blocked, *_held_queues(world), *proposed, *taken, *map(_failure, open_failures(world))]
    return _with_chains(world, needs)


def _with_chains(world: World, needs: list[Need]) -> list[Need]:
    """Put each change that was made on top of another after that one, and say so on both."""
    stacked = (change for change in world.records.of(Change) if change.footing)
    under = {change.id: lower for change in stacked if (lower := changes_under(world, change))}
    if not under:
        return needs
    chains: dict[str, list[str]] = defaultdict(list)
    for name in sorted(under, key=lambda name: len(under[name])):
        chains[under[name][-1].id].append(name)
    asking = {need.id for need in needs if need.kind == "approval"}

    def told(need: Need) -> Need:
        lines = [f"It was made on top of {under[need.id][0].id}, and lands after it"] if need.id in under else []
        if chain := chains.get(need.id):
            states = (
                f"{name} ({state_in_words(task_view(world, world.records.need(Change, name)).state)})" for name in chain
            )
            lines.append(f"On top of it, in order: {', '.join(states)}")
            if len(together := [name for name in (need.id, *chain) if name in asking]) > 1:
                lines.append(str(Action(Verb.APPROVE, " ".join(together), purpose="approves them in one go")))
        return replace(need, evidence=(*need.evidence, *lines))

    places = {need.id: place for place, need in enumerate(needs)}

    def place_of(need: Need) -> tuple[int, int]:
        lower = under.get(need.id, [])
        return places.get(lower[-1].id if lower else need.id, places[need.id]), len(lower)

    return sorted(map(told, needs), key=place_of)


def open_failures(world: World) -> list[OpenFailure]:
    """One whose subject is live has been retried. It is replaced or dropped when that ends again."""
    records = world.records
    return [f for f in records.of(OpenFailure) if not (records.get(Task, f.id) or records.get(Gate, f.id))]


def note_ending(world: World, ended: TaskView | Gate) -> None:
    """Keep the failure of a task or gate on the list of what needs a person, as its record goes to the archive."""
    fingerprint, known = approval_fingerprint(ended), world.records.get(OpenFailure, ended.id)
    if known:
        world.archive(known)
    failed = ended.state in (TaskState.FAILED, TaskState.QUARANTINED) and not is_rejection(ended.state, ended.reason)
    if not failed or (isinstance(ended, TaskView) and ended.is_helper):
        return
    task = ended if isinstance(ended, TaskView) else None
    failure = OpenFailure(
        id=ended.id,
        title=title_of(ended),
        team=task.team if task else "",
        repository=task and repository_label(world, task),
        run=ended.run,
        ending=ended.state,
        failure=ended.reason,
        evidence=evidence_of(task) if task else (),
        fingerprint=fingerprint,
        usage=task.usage if task else NOTHING,
    )
    world.create(failure)


def title_of(record: TaskView | Gate) -> str:
    return record.title if isinstance(record, TaskView) else f"Gate {record.rule.id}"


def evidence_of(task: TaskView) -> tuple[str, ...]:
    """What a person would want to read before acting, besides the task's reason."""
    told = task.reason.detail + (task.round.question.text if task.round.question else "")
    # A revert has no agent, and its title says what it takes back.
    summary = "" if task.role is TaskRole.REVERT else task.summary
    lines = {"Its agent says": summary, "It ended on a question": task.round.closing_question}
    said = (f"{label}: {one_line(text, 500)}" for label, text in lines.items() if text and text not in told)
    failed = failure_among(task.change.checks) if task.change else None
    return (*(f"> {line}" for line in (failed.excerpt if failed else ())), *said)


def _of_task(world: World, task: TaskView, kind: NeedKind, reason: Reason | str, *facts: str) -> Need:
    possible = actions_for(world, task)
    likeliest = (next((action for action in possible if action.verb == verb), None) for verb in _LIKELIEST[kind])
    return Need(
        kind=kind,
        id=task.id,
        title=task.title,
        state=task.state,
        team=task.team,
        repository=repository_label(world, task),
        run=task.run,
        since=task.since,
        reason=as_reason(reason),
        evidence=(*facts, *evidence_of(task)),
        actions=tuple(filter(None, likeliest)) or (Action(Verb.SHOW, task.id),),
        fingerprint=approval_fingerprint(task),
        change=change_evidence(task.change),
        of_plan=bool(task.plan and not task.plan.cleared),
        usage=task.usage if task.final else NOTHING,
    )


def _waiting_task(world: World, task: TaskView) -> Need:
    if task.final:
        return _of_task(world, task, "escalation", task.reason)
    if question := task.round.question if task.state == TaskState.AWAITING_INPUT else None:
        options = (f"Option: {option}" for option in question.options)
        return _of_task(world, task, "question", "its agent asks", shortened(question.text, _LINE_MAX), *options)
    if task.plan and not task.plan.cleared:
        lines = task.plan.lines()
        more = [f"and {len(lines) - _PLAN_LINES_MAX} more"] if len(lines) > _PLAN_LINES_MAX else []
        need = _of_task(world, task, "approval", task.reason.detail, *lines[:_PLAN_LINES_MAX], *more)
        return replace(need, look=Action(Verb.SHOW, task.id))
    change = change_of(task)
    need = _of_task(world, task, "approval", change.rule, *facts_of(task))
    return replace(need, look=Action(Verb.DIFF, task.id))


def facts_of(task: TaskView) -> list[str]:
    """What a person needs in order to decide on a change, with what speaks against it first."""
    change = change_of(task)
    findings = (f"Finding: {finding}" for finding in findings_in_words(change))
    by_hand = [f"{task.finished_by} has finished it by hand"] if task.finished_by else []
    return [
        *findings,
        *failed_exam_in_words(change),
        *by_hand,
        f"Evidence: {evidence_in_words(change)}",
        f"Change: {files_in_words(change)}",
        checks_of(task),
    ]


def checks_of(task: TaskView, besides: Collection[str] = ()) -> str:
    """What its change has passed, and what should be known about that."""
    passed, caveats = [each for each in task.passed if each not in besides], task.change.caveats if task.change else []
    return "; ".join([*([f"Passed: {', '.join(passed)}"] if passed else []), *(f"but {each}" for each in caveats)])


def _blocked(world: World, task: TaskView) -> Need:
    change, need = change_of(task), _of_task(world, task, "blocked", task.reason)
    # Whoever has mended reconciler.yaml would otherwise wait for ever, since the task's terms are frozen.
    if not (
        change.blocker
        and (change.blocker.tip or change.blocker.log)
        and differences(terms_of(task), present_terms(world.settings, task.spec.repository))
    ):
        return replace(need, advice="Put that right, and it goes on; or")
    again = Action(Verb.RETRY, task.id, CHECKS_ONLY if change.saved else "")
    return replace(
        need, advice="The settings have changed since it started. To give it the new ones:", actions=(again,)
    )


def _held_queues(world: World) -> list[Need]:
    """One item for each thing that holds queued tasks back until a person mends it, under the first task's name."""
    held: dict[Reason, list[Task]] = defaultdict(list)
    for task in world.records.of(Task, TaskState.QUEUED):
        if reason := person_needed(world, task):
            held[reason].append(task)
    return [_held_queue(world, reason, *tasks) for reason, tasks in held.items()]


def _held_queue(world: World, reason: Reason, first: Task, *others: Task) -> Need:
    also = [one_line(f"Also waiting: {', '.join(task.id for task in others)}", 300)] if others else []
    need = _of_task(world, task_view(world, first), "blocked", replace(reason, actions=()), *also)
    if reason.actions:
        return replace(need, actions=reason.actions)
    return replace(need, advice="Put that right, and it goes on; or")


def _proposed(world: World, task: TaskView) -> Need:
    known, facts = pull_request_of(task), facts_of(task)
    if known.ci and known.ci.failed:  # What passed here must not read as the verdict.
        facts = [fact for fact in facts if fact != checks_of(task)]
    advice = "Merge or close it; or" if known.looks_ready else "It is not ready to be merged. See its page; or"
    return replace(_of_task(world, task, "pull request", task.reason, *facts), advice=advice)


def _taken(world: World, task: TaskView) -> Need:
    return _of_task(world, task, "taken", task.reason)


def steps_behind(world: World, gate: Gate) -> str:
    """What an approval would start: each step with its title, or else its command."""
    run = world.records.need(Run, gate.run)
    guarded = (step.rule for step in world.records.of(Step, run=run.id) if gate.rule.id in step.rule.gates)
    named = (
        f"{rule.id} ({fill(rule.spec.title or shlex.join(rule.spec.command or ()), run.values)})"
        for rule in islice(guarded, _STEPS_NAMED_MAX)
    )
    return one_line(clean("; ".join(named)), 500)


def params_in_words(run: Run) -> str:
    return one_line(clean(", ".join(f"{name}={value}" for name, value in run.params.items())), 500)


def _gate(world: World, gate: Gate) -> Need:
    holds = "until the pipeline's file changes" if gate.rule.approval == "each_version" else "for this run"
    params = params_in_words(world.records.need(Run, gate.run))
    facts = gate.rule.description, params and f"Params: {params}", f"Steps behind it: {steps_behind(world, gate)}"
    return Need(
        kind="gate",
        id=gate.id,
        title=title_of(gate),
        state=gate.state,
        run=gate.run,
        since=gate.since,
        reason=Reason(detail=f"an approval holds {holds}"),
        evidence=tuple(filter(None, facts)),
        actions=actions_for(world, gate),
        fingerprint=approval_fingerprint(gate),
    )


def _failure(failure: OpenFailure) -> Need:
    return Need(
        kind="failure",
        id=failure.id,
        title=failure.title,
        state=failure.ending,
        team=failure.team,
        repository=failure.repository,
        run=failure.run,
        since=failure.since,
        reason=failure.failure,
        evidence=failure.evidence,
        actions=after_a_failure(failure.id, failure.failure),
        look=Action(Verb.SHOW, failure.id),
        fingerprint=failure.fingerprint,
        usage=failure.usage,
    )
