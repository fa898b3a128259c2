"""A task as people know it: one thing with one state.

`TaskView` is a task put together with its current attempt and its change, for front ends and controllers to read. It
is never committed.
"""

from msgspec.structs import asdict

from reconciler.config.guards.text import one_line
from reconciler.core.record import LiveRecords
from reconciler.merge.model.change import Change, OnBranch
from reconciler.tasks.model.attempt import Attempt, attempt_id
from reconciler.tasks.model.task import Task, TaskFields, TaskState, current_attempt, scope_of, speaker_of
from reconciler.tasks.model.usage import NOTHING, Usage


class TaskView(TaskFields, frozen=True, kw_only=True, tag="task"):
    """Its state, reason and times are those of whichever record has the say, and `team` is the team at work on it."""

    kind = "task"
    machine = Task.machine
    folder = Task.folder

    assigned_team: str = ""

    @property
    def attempt(self) -> int:
        return len(self.attempts)

    @property
    def attempt_key(self) -> str:
        return attempt_id(self.id, self.attempt)

    @property
    def last_attempt(self) -> Attempt:
        return self.attempts[-1]

    @property
    def is_with_a_stronger_team(self) -> bool:
        """Whether its present attempt is the one with which such a team takes it over."""
        return self.stronger_from == self.attempt and not self.round.handover

    @property
    def began_at(self) -> float:
        """When its present work began. Work that a person has done alone has no attempt."""
        return self.last_attempt.started_at if self.attempts else self.round.opened_at

    @property
    def summaries(self) -> tuple[str, ...]:
        """What its agent says of the work, attempt by attempt. It leaves out work that was done and then dropped."""
        if not self.resolution:
            said = (*(account.summary for account in self.accounts), self.last_words)
        else:
            said = (self.pull_request.summary,) if self.pull_request and self.was_merged else ()
        return tuple(filter(None, dict.fromkeys(said)))

    @property
    def summary(self) -> str:
        return " ".join(self.summaries)

    @property
    def last_words(self) -> str:
        """What its agent has said last. The result file is optional, so the final message may have to do."""
        if self.round.report and self.round.report.summary:
            return self.round.report.summary
        return self.last_attempt.said if self.attempts and not (self.finished_by or self.resolution) else ""

    @property
    def usage(self) -> Usage:
        total = NOTHING
        for attempt in self.attempts:
            total = total.plus(attempt.usage)
        return total

    @property
    def where(self) -> OnBranch | None:
        """Where its work can be found: where it was delivered, or else on its own branch."""
        return self.change and (self.change.delivered or self.change.saved)

    @property
    def commit(self) -> str | None:
        return delivered_commit(self)

    @property
    def passed(self) -> tuple[str, ...]:
        """What its change has passed, in words."""
        change = self.change
        if not (change and change.comparison) or change.violations:
            return ()
        verified = [check for check in change.verification if not check.failure]
        return (
            *("scope", "secret scan", *(["pins"] if self.spec.pins else [])),
            *(f"verify `{one_line(check.command, 160)}`" for check in verified),
            *([f"review by {change.reviewer}"] if change.reviewer else []),
            *("health probe" for check in change.checks if check.stage == "health_probe" and not check.failure),
        )


def delivered_commit(task: TaskFields) -> str | None:
    """Of a view, or of a finished task, which holds its change."""
    if task.resolution:
        return task.resolution.commit
    return task.change.delivered.commit if task.change and task.change.delivered else None


def has_own_commit(task: TaskView) -> bool:
    """Whether it landed a commit. Where the target held the change already, `delivered` is somebody else's commit."""
    change = task.change
    return bool(change and change.delivered and change.merge_sha) and scope_of(task).merge_policy != "none"


def change_of(task: TaskView) -> Change:
    if task.change is None:
        raise ValueError(f"{task.id} has no change")
    return task.change


def view_of(task: Task, records: LiveRecords | None = None) -> TaskView:
    """A finished task needs no other records."""
    attempt = None if records is None else current_attempt(task, records)
    change = None if records is None else records.get(Change, task.id)
    speaker = task if records is None else speaker_of(task, records)
    attempts = (*task.attempts, attempt) if attempt else task.attempts
    fields = asdict(task)
    fields.update(
        state=str(speaker.shown_state or speaker.state),
        reason=speaker.reason,
        since=speaker.since,
        entered_seq=speaker.entered_seq,
        team=attempts[-1].team if attempts and task.state is not TaskState.QUEUED else task.team,
        assigned_team=task.team,
        attempts=attempts,
        change=change or task.change,
    )
    return TaskView(**fields)
