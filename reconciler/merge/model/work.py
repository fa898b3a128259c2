"""What the jobs on a change are told about its task.

A job never gets the task itself. `work_of` picks out what git has to know, with every placeholder filled and nothing
optional that a change must have, so a handler can be read and tested without knowing how tasks move.
"""

from reconciler.checks.model.evidence import Clearance, Comparison, clearance_of, describe_ignored
from reconciler.config.compiled import Scope
from reconciler.config.terms import Terms
from reconciler.config.values import Value
from reconciler.core.reason import Cause
from reconciler.merge.model.change import Change
from reconciler.merge.model.pull_request import PullRequestInfo
from reconciler.merge.model.references import closing_only, mentioning_nobody, references_in
from reconciler.tasks.model.report import Report
from reconciler.tasks.model.task import TaskRole, scope_of, terms_of
from reconciler.tasks.model.view import TaskView, change_of


class CommitText(Value, frozen=True, kw_only=True):
    title: str
    proposed: str
    """The agent's own message, or else the title and its summary."""
    author: str


class Work(Value, frozen=True, kw_only=True):
    """A task's change, with the terms that it is held to."""

    id: str
    change: Change
    terms: Terms
    scope: Scope
    pins: dict[str, str] = {}
    waivers: tuple[str, ...] = ()
    text: CommitText
    # Commits get fixed dates, so that a job which is run again makes the same ones.
    opened_at: float
    began_at: float
    since: float
    reverts: str | None = None
    """The commit that it takes back."""
    is_checked: bool
    """Whether any command vouches for it. Whoever asks for a revert does that themselves."""
    has_exam: bool = False
    changed_teams: bool = False
    """Whether a stronger team has taken it over."""
    objections: tuple[str, ...] = ()
    """Why a person must see it, whatever its policy says."""
    has_own_verify: bool = False
    """Whether the task names commands of its own, which may run a new file as their test."""
    said: str = ""
    """What its agent says of the work."""
    failed_checks: tuple[str, ...] = ()
    """How the checks of its earlier attempts failed: each command, with the line of its output that says most."""
    pull_request: PullRequestInfo | None = None
    is_handed_over: bool = False
    """Whether it goes on with no agent, so that its files are on this machine."""
    in_own_clone: bool = False
    """Its clone was made for a person."""
    remote_attempts: tuple[str, ...] = ()
    """The names under which files travel, one for each attempt on a worker that shares no disk with us."""
    last_is_remote: bool = False
    is_review: bool = False
    """Its base is another task's change."""

    @property
    def remote(self) -> str | None:
        """The remote that the current attempt's files travel through, if they do. A handover brings them here."""
        return self.terms.target.remote if self.last_is_remote and not self.is_handed_over else None

    @property
    def is_based_on_target(self) -> bool:
        """Whether its base holds nothing that an agent has written and that has not landed."""
        return not (self.change.footing or self.is_review)

    def clearance(self, comparison: Comparison) -> Clearance:
        """What its merge policy says, unless a person's no or its agent's own warning calls for a person."""
        policy, reasons = self.scope.merge_policy, [*self.objections]
        by_policy = clearance_of(
            policy,
            self.terms.tiered,
            comparison,
            is_checked=self.is_checked,
            is_revert=bool(self.reverts),
            has_exam=self.has_exam,
        )
        if comparison.ignored and policy != "none":
            reasons.append(describe_ignored(comparison.ignored))
        if not reasons:
            return by_policy
        return Clearance(asks=True, rule="; ".join([*reasons, *([by_policy.rule] if by_policy.asks else [])]))

    def approver(self, comparison: Comparison | None, clearance: Clearance | None = None) -> str:
        """Who lets a commit of the change land, as its message says. Without a `clearance`, that is foreseen."""
        if self.change.approver:
            return self.change.approver
        asks = comparison and (comparison.violations or (clearance or self.clearance(comparison)).asks)
        return "nobody" if asks else f"policy:{self.scope.merge_policy}"

    @property
    def pushed(self) -> PullRequestInfo:
        if self.pull_request is None:
            raise ValueError(f"{self.id} has no pull request")
        return self.pull_request


def named_issues(task: TaskView) -> set[str]:
    """The issues that its work may close: the one that it came from, or else those in its title and its task file."""
    if task.issue:  # A stranger may have written its text.
        return {f"#{task.issue.number}", task.issue.url.casefold()}
    return {*task.named_issues, *references_in(task.title)}


def harmless(task: TaskView, text: str) -> str:
    """An agent's words as they may go to a forge outside a code block."""
    return mentioning_nobody(closing_only(text, named_issues(task)))


def _proposed_message(task: TaskView, title: str) -> str:
    """The latest message that describes the whole change, or else the title and every attempt's summary."""
    report = task.round.report or Report()
    proposals = [account.commit_message for account in task.accounts if not account.is_upkeep]
    summaries = (*(account.summary for account in task.accounts if account.is_reported), report.summary)
    from_summaries = "\n\n".join(filter(None, dict.fromkeys((title, *summaries))))
    return next(filter(None, reversed(proposals)), "") or (not proposals and report.commit_message) or from_summaries


def _latest_words(task: TaskView) -> str:
    """What the agent said last of the work itself, and whatever it has said since while mending it."""
    start = max((at for at, account in enumerate(task.accounts) if not account.is_upkeep), default=0)
    said = (*(account.summary for account in task.accounts[start:]), task.last_words)
    return "" if task.finished_by else "\n\n".join(dict.fromkeys(said))


def _carried_over(task: TaskView) -> str:
    """A conflict can bring back, as this task's own work, what a person has had taken out of the change under it."""
    change = change_of(task)
    if not (change.stood_on and change.conflicts) or task.finished_by:
        return ""
    return f"it was made on top of {change.stood_on} and has had a conflict since, so it may hold parts of that change"


def work_of(task: TaskView) -> Work:
    scope, handover = scope_of(task), task.round.handover
    title = task.title or f"Apply {task.id}"
    proposed = _proposed_message(task, title)
    if scope.merge_policy == "pr" or task.issue:
        title, proposed = harmless(task, title), harmless(task, proposed)
    text = CommitText(
        title=title,
        proposed=proposed,
        author=(task.reverts.by if task.reverts else task.finished_by) or f"{task.team} (agent)",
    )
    # Under the policy none, nothing lands until a person merges it, so a warning need not hold it.
    warning = task.flag and scope.merge_policy != "none" and str(task.flag)
    refusal = task.sent_back and task.sent_back.needs_approval and f"{task.sent_back.by} sent back an earlier version"
    # Workspaces that share a remote can have tasks of one id, so an attempt's start is part of its name.
    away = [attempt for attempt in task.attempts if not attempt.executor.shares_disk]
    failures = (attempt.failure for attempt in task.attempts if attempt.failure)
    return Work(
        id=task.id,
        change=change_of(task),
        terms=terms_of(task),
        scope=scope,
        pins=task.spec.pins,
        waivers=tuple(task.spec.waivers),
        text=text,
        opened_at=task.round.opened_at,
        began_at=task.began_at,
        since=task.since,
        reverts=task.reverts and task.reverts.commit,
        is_checked=task.has_checks or task.role is TaskRole.REVERT,
        has_exam=task.exam is not None,
        changed_teams=task.stronger_from is not None,
        objections=tuple(objection for objection in (warning, refusal, _carried_over(task)) if objection),
        said=_latest_words(task),
        has_own_verify=bool(task.spec.verify),
        failed_checks=tuple(failure.detail for failure in failures if failure.cause is Cause.VERIFICATION),
        pull_request=task.pull_request,
        is_handed_over=handover is not None,
        in_own_clone=bool(handover and handover.own_clone),
        remote_attempts=tuple(f"attempt-{each.number}-{round(each.started_at * 1_000_000)}" for each in away),
        last_is_remote=bool(away) and away[-1] is task.last_attempt,
        is_review=task.role is TaskRole.REVIEWER,
    )
