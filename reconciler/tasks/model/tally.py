"""What one task adds to the figures of the teams that worked on it.

A task may pass through several teams: in a pool, by a fallback, by `retry --team`, or on to a stronger one. Each pays
for its own attempts, and is blamed only for failures that were its own. Whatever became of a change, good or bad, goes
to the team that wrote it, and not to one that only resolved a conflict or mended a finding afterwards.
"""

from collections.abc import Sequence

from reconciler.config.terms import Target
from reconciler.config.values import Value
from reconciler.core.reason import Cause
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.report import OUTAGES
from reconciler.tasks.model.task import TaskState
from reconciler.tasks.model.view import TaskView, has_own_commit

_OWN_FAILURES = {
    *list(Cause)[: list(Cause).index(Cause.FINDINGS)],
    Cause.BUDGET,
    Cause.SCOPE_VIOLATION,
    Cause.REVIEW_REJECTED,
    Cause.QUESTION_LIMIT,
}
_NO_FAIR_TRY = {
    *OUTAGES,
    Cause.USAGE_LIMIT,
    Cause.RESUME_FAILED,
    Cause.PREPARATION,
    Cause.SETUP,
    Cause.NOT_SCHEDULED,
    Cause.EDITED,
}
_LEAVING_UPKEEP = {Cause.CONFLICT, Cause.FINDINGS}
_TAKEN_BACK = {Cause.UNHEALTHY, Cause.REVERTED}
_UNLISTED = {Cause.CANCELLED, Cause.EDITED, Cause.FINDINGS, Cause.REVERTED}
"""These are no trouble, or are counted by themselves."""


class Share(Value, frozen=True, kw_only=True):
    """The part that one team, with one model, has had in a task."""

    team: str
    model: str | None = None
    usd: float = 0
    has_unknown_cost: bool = False
    tried: bool = False
    """Whether it has had a fair try at the task. An attempt that an outage or a usage limit ended is none."""
    asked: bool = False
    rejected: bool = False
    failed: bool = False
    first_try: bool = False
    kept: bool = False
    """Whether its change is on the target, as far as the ledger knows."""
    reverted: bool = False


class Tally(Value, frozen=True, kw_only=True):
    """All that `stats` needs of a task. It is kept when the task is pruned."""

    task: str
    at: float
    """When the task last moved."""
    is_helper: bool = False
    shares: tuple[Share, ...] = ()
    causes: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    """The names of their rules."""
    target: Target | None = None
    commit: str | None = None
    """What it has landed. A person may yet take that back with `git revert`."""
    dispatched_at: float = 0
    has_revert: bool = False


def tally_of(task: TaskView, *, is_in_place: bool) -> Tally:
    """`is_in_place` is false once a revert has taken the task's change back."""
    history = _History(task, is_in_place=is_in_place)
    causes = {cause for attempt in task.attempts for cause in history.causes_of(attempt)}
    findings = {rule for attempt in task.attempts for rule in attempt.findings}
    findings |= {finding.rule for finding in (task.change.findings if task.change else ())}
    return Tally(
        task=task.id,
        at=task.since,
        is_helper=task.is_helper,
        shares=tuple(map(history.share_of, dict.fromkeys(map(_worker_of, task.attempts)))),
        # What a reviewer calls a failure is its verdict, which its task's attempt has too.
        causes=() if task.is_helper else tuple(sorted(causes - _UNLISTED)),
        findings=tuple(sorted(findings)),
        target=task.terms.target if task.terms and history.has_landed else None,
        commit=task.commit if history.has_landed else None,
        dispatched_at=task.created_at,
        has_revert=task.reverted is not None,
    )


_Worker = tuple[str, str | None]


def _worker_of(attempt: Attempt) -> _Worker:
    return attempt.team, attempt.model


class _History:
    """A task's attempts, each with what came of it."""

    def __init__(self, task: TaskView, *, is_in_place: bool) -> None:
        self._task, self._is_in_place = task, is_in_place
        is_agents_work = task.spec.prompt_digest and not task.is_helper
        self._tries = [each for each in task.attempts if is_agents_work and _failure_of(each) not in _NO_FAIR_TRY]
        self.has_landed = task.state == TaskState.DONE and (
            task.was_merged or (has_own_commit(task) and not task.resolution)
        )

    def causes_of(self, attempt: Attempt) -> list[Cause]:
        """How it failed, and how the task has ended on its work, in order."""
        ending = self._task.ending if attempt is self._task.last_attempt else None
        return [cause for cause in (_failure_of(attempt), *attempt.endings, ending) if cause]

    def _author_until(self, number: int) -> _Worker | None:
        """Who wrote the work as it stood after the attempt with this number."""
        author, is_upkeep = None, False
        for attempt in (each for each in self._tries if each.number <= number):
            author = author if is_upkeep else _worker_of(attempt)
            is_upkeep = _failure_of(attempt) in _LEAVING_UPKEEP and not attempt.endings
        return author

    def share_of(self, worker: _Worker) -> Share:
        task = self._task
        own = [attempt for attempt in task.attempts if _worker_of(attempt) == worker]
        tries = [attempt for attempt in self._tries if _worker_of(attempt) == worker]
        written = [attempt for attempt in task.attempts if self._author_until(attempt.number) == worker]
        verdicts = {cause for attempt in written for cause in self.causes_of(attempt)}
        # Where its last try had failed, it is a person who has got the task landed.
        is_rescued = task.finished_by is not None and self._ends_in_failure(tries)
        has_landed = self.has_landed and self._author_until(task.attempt) == worker and not is_rescued
        return Share(
            team=worker[0],
            model=worker[1],
            usd=round(sum(attempt.usage.cost_usd for attempt in own), 6),
            has_unknown_cost=not all(attempt.usage.cost_is_complete for attempt in own),
            tried=bool(tries),
            asked=any(attempt.was_put_to_person for attempt in written),
            rejected=Cause.REJECTED in verdicts,
            failed=not has_landed and self._ends_in_failure(tries) and self._is_over_for(worker),
            first_try=has_landed and self._needed_no_second_try(tries),
            kept=has_landed and self._is_in_place,
            reverted=bool(verdicts & _TAKEN_BACK) or (has_landed and not self._is_in_place),
        )

    def _ends_in_failure(self, tries: Sequence[Attempt]) -> bool:
        return bool(tries) and not _OWN_FAILURES.isdisjoint(self.causes_of(tries[-1]))

    def _is_over_for(self, worker: _Worker) -> bool:
        """Whether the task has ended, or has gone to another team. Otherwise this one may yet get it done."""
        task, last = self._task, self._tries[-1]
        return task.outcome is not None or _worker_of(last) != worker or (task.stronger_from or 0) > last.number

    def _needed_no_second_try(self, tries: Sequence[Attempt]) -> bool:
        setbacks = {*_OWN_FAILURES, *_TAKEN_BACK, Cause.REJECTED}
        sent_back = {note.after_attempt for note in self._task.notes if note.kind == "revision"}
        return self._task.finished_by is None and not any(
            attempt.number in sent_back or setbacks.intersection(self.causes_of(attempt)) for attempt in tries
        )


def _failure_of(attempt: Attempt) -> Cause | None:
    return attempt.failure and attempt.failure.cause
