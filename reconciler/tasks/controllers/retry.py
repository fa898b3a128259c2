"""Another go at work that has ended badly, or was reverted: for its agent, or for its checks alone."""

from reconciler.config.terms import differences, held_to, present_terms
from reconciler.config.values import replace
from reconciler.core.notices import announce_waivers
from reconciler.core.reason import Cause, Reason
from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.model.change import ChangeState, OnBranch, branch_of
from reconciler.people.controllers.actions import suggestion
from reconciler.people.controllers.explain import Subject, subject
from reconciler.people.controllers.request import Actor, Permission, Request
from reconciler.people.controllers.stepping_in.editing import Rewrite, apply_rewrite
from reconciler.people.controllers.stepping_in.handover import hand_over
from reconciler.people.controllers.stepping_in.notes import add_note, redaction_warning
from reconciler.people.controllers.stepping_in.stopped import stopped_task
from reconciler.people.model.dealings import Handover, SentBack, Verb
from reconciler.pipelines.controllers.children import failed_planner
from reconciler.pipelines.model.run import GateState, Run, RunState
from reconciler.tasks.controllers.access import kept_sandbox
from reconciler.tasks.controllers.admission import budget_problem
from reconciler.tasks.controllers.dependencies import Lack, unmet
from reconciler.tasks.controllers.lifecycle import put_change_aside
from reconciler.tasks.controllers.lookup import is_elsewhere, task_view
from reconciler.tasks.controllers.outages import end_rests
from reconciler.tasks.controllers.reopening import Reopening, give_terms, renewed_terms, with_old_report
from reconciler.tasks.controllers.services import waits_for_a_service
from reconciler.tasks.model.queues import pool_of
from reconciler.tasks.model.task import Round, Task, TaskRole, TaskState, terms_of
from reconciler.tasks.model.usage import Budget
from reconciler.tasks.model.view import TaskView, change_of, view_of


class Retry(Request[str], frozen=True):
    """The work goes on under the terms that reconciler.yaml has now, and the answer says how they differ."""

    id: str
    note: str = ""
    budget: int | None = None
    """A new limit for the task's or its run's tokens."""
    waivers: dict[str, str] = {}
    team: str | None = None
    """Another team for the task."""
    checks_only: bool = False
    """The work goes through the guard and the checks again as it is, and no agent is started."""
    rewrite: Rewrite | None = None
    """The task's file, as it has been edited since."""

    @property
    def permission(self) -> Permission:
        return Permission.DECIDE if self.waivers else Permission.PERSON if self.rewrite else Permission.ANYBODY

    def apply(self, world: World, by: Actor) -> str:
        found = failed_planner(world, self.id) or subject(world, self.id)
        if isinstance(found, TaskView) and found.is_helper:
            raise Refused(f"{self.id} only serves another task; retry {found.owner}")
        was_reverted = isinstance(found, TaskView) and _was_reverted(world, found)
        queued = world.records.get(Task, self.id) if found.state == TaskState.QUEUED else None
        cannot_start = queued and (kept_sandbox(world, queued) or waits_for_a_service(queued))
        if queued and cannot_start and not (self.checks_only or self.team or self.budget):
            return self._with_present_terms(world, by, queued)
        checks_only = self.checks_only or (isinstance(found, TaskView) and found.role is TaskRole.REVERT)
        is_blocked = found.state == ChangeState.BLOCKED and (checks_only or _waits_for_setup(found))
        stands_still = found.state == TaskState.TAKEN or is_blocked
        ended_well = found.state in (TaskState.DONE, RunState.SUCCEEDED, GateState.PASSED) and not was_reverted
        only_budget = self.budget and not (found.final or stands_still or self.team or self.checks_only or self.rewrite)
        if ended_well or not (found.final or stands_still or only_budget):
            is_ending = isinstance(found, TaskView) and not found.final and (found.outcome or found.cancellation)
            way_on = ". Try again once it has ended" if is_ending else suggestion(world, found, Verb.EDIT, Verb.CANCEL)
            raise Refused(f"{self.id} is {spoken(found.state)}; only work that has ended badly can be retried{way_on}")
        owner = found.id if isinstance(found, Run) else found.run or found.id
        if self.budget:
            self._set_budget(world, owner, self.budget)
        if only_budget and self.note.strip():
            raise Refused(f"{self.id} is {spoken(found.state)}, so only its budget can be changed. Leave the note out")
        if only_budget:
            return f"The budget of {owner} is now {self.budget:,} tokens."
        if self.team:
            self._check_team(world, found, self.team)
        elif isinstance(found, TaskView) and not checks_only and world.settings.teams.keys().isdisjoint(pool_of(found)):
            raise Refused(f"team {found.team} is no longer in reconciler.yaml; put it back, or retry with --team")
        if self.checks_only:
            _require_work(world, found)
        reopening = Reopening(world, f"retried by {by.name}", new_terms=True)
        if stands_still:
            reopening.changed_terms += self._renew(world, by, checks_only=checks_only)
        else:
            reopening.reopen(found, lambda task: self._amend(world, by, task))
        if checks_only and isinstance(found, TaskView):
            task = with_old_report(world, found) if found.final else world.records.need(Task, found.id)
            hand_over(world, task, Handover(kind="checks", by=by.name), f"{by.name} has its checks run again")
        elif isinstance(found, TaskView) and not found.run:
            _require_affordable(world, world.records.need(Task, found.id))
        readers = (world.records.need(Task, name) for name in ([self.id] if stands_still else reopening.tasks))
        unread = self.note.strip() and not any(task.spec.prompt_digest for task in readers)
        reply = self._reply(reopening, checks_only=checks_only)
        return f"{reply} No agent reads the note, since no task that had ended badly has one." if unread else reply

    def _with_present_terms(self, world: World, by: Actor, task: Task) -> str:
        """Give new terms to a queued task that could never start under its own, and to the rest of its run."""
        terms, old = renewed_terms(world, task), terms_of(task)
        if old.target != terms.target:
            raise Refused(f"the target is another one by now, so cancel {self.id} first")
        task = self._amend(world, by, task)
        world.update(task, terms=terms, spec=held_to(terms, task.spec))
        if task.run:
            give_terms(world, world.records.need(Run, task.run), terms)
        end_rests(world)
        changed = "; ".join(differences(old, terms))
        return f"Retrying {self.id}." + (f" Its terms have changed: {changed}." if changed else "")

    def _reply(self, reopening: Reopening, *, checks_only: bool) -> str:
        changed, dependants = "; ".join(dict.fromkeys(reopening.changed_terms)), ", ".join(reopening.dependants)
        new_file = " with its new file" if self.rewrite else ""
        sentences = (
            f"Retrying {self.id}{new_file}{': its checks only, with no agent' if checks_only else ''}.",
            changed and f"Its terms have changed: {changed}.",
            dependants and f"These wait for it again: {dependants}.",
            redaction_warning(self.note),
        )
        return " ".join(filter(None, sentences))

    def _set_budget(self, world: World, owner: str, limit: int) -> None:
        try:
            world.update(world.restore(Budget, owner), limit=limit, warned=False)
        except LookupError as error:
            raise Refused(f"{self.id} cannot be retried: {error}") from None

    def _check_team(self, world: World, found: Subject, team: str) -> None:
        from reconciler.config.team_rules import team_problems  # It brings pydantic, which no tick should load.

        if not isinstance(found, TaskView):
            raise Refused(f"--team is for one task, and {self.id} is a {found.kind}")
        for problem in team_problems(team, world.settings, prompt=bool(found.spec.prompt_digest)):
            raise Refused(problem)
        if found.run and team not in (allowed := world.restore(Run, found.run).allowed_teams):
            raise Refused(f"team '{team}' is not in the allowed_teams of {found.run} ({', '.join(allowed)})")

    def amend_queued(self, world: World, by: Actor) -> None:
        """Apply the options to a task that the retry of another has just brought back."""
        if task := world.records.get(Task, self.id):
            if self.team:
                self._check_team(world, task_view(world, task), self.team)
            if self.budget:
                self._set_budget(world, task.budget, self.budget)
            self._amend(world, by, task)

    def _amend(self, world: World, by: Actor, task: Task) -> Task:
        if task.state is TaskState.DONE:
            task = _as_taken_back(world, task, by)
        if self.rewrite:
            task = apply_rewrite(world, task, self.rewrite, by)
        if task.spec.prompt_digest and not task.spec.scope:  # It has no terms to renew, and gets the present rule.
            task = world.update(task, spec=replace(task.spec, needs_named_sandbox=True))
        if self.team and task.id == self.id:
            task = world.update(task, team=self.team, spec=replace(task.spec, pool=()))
        if self.note.strip():
            task = add_note(world, task, "retry", by.name, self.note, from_approver=by.is_approver)
        if self.waivers:
            task = world.update(task, spec=replace(task.spec, waivers=task.spec.waivers | self.waivers))
            announce_waivers(world, task.id, by.name, self.waivers)
        if self.budget and not task.run:
            task = world.update(task, spec=replace(task.spec, token_estimate=self.budget))
        return task

    def _renew(self, world: World, by: Actor, *, checks_only: bool) -> list[str]:
        """Give new terms to a task that is blocked or in a person's hands, and say how they differ."""
        found = stopped_task(world, self.id)
        terms = renewed_terms(world, found)
        if found.terms and is_elsewhere(world, found.terms, terms):
            raise Refused(f"the repository is another one by now, so cancel {self.id} first")
        if not checks_only and found.attempts and not found.last_attempt.executor.shares_disk:
            raise Refused(f"its worker cannot see your edits until they are saved, so cancel {self.id} first")
        task = self._amend(world, by, put_change_aside(world, world.records.need(Task, self.id)))
        task = world.update(task, terms=terms, spec=held_to(terms, task.spec))
        if checks_only:
            world.update(task, round=replace(task.round, opened_at=world.now, failures=0))
        else:
            fresh = Round(opened_at=world.now, feedback=task.round.feedback)
            world.transition(task, TaskState.QUEUED, f"given back by {by.name}", round=fresh)
        return differences(found.terms, terms) if found.terms else []


class RetryAll(Request[str], frozen=True):
    """Several retries. Either all of them happen, or none."""

    retries: tuple[Retry, ...]

    @property
    def permission(self) -> Permission:
        return self.retries[0].permission  # They differ only in their ids.

    def apply(self, world: World, by: Actor) -> str:
        ended = {retry.id for retry in self.retries if subject(world, retry.id).final}
        replies: list[str] = []
        for retry in self.retries:
            if retry.id in ended and not subject(world, retry.id).final:
                retry.amend_queued(world, by)
                continue
            try:
                replies.append(retry.apply(world, by))
            except Refused as refusal:
                raise Refused(f"nothing was retried: {refusal}") from None
        return "\n".join(replies)


def _was_reverted(world: World, task: TaskView) -> bool:
    """Whether it is done, and its change has been taken back since: by `revert`, or with `git revert`."""
    lacking = unmet(world, task.id, ask_git=True) if task.state == TaskState.DONE else None
    if lacking is None:
        return False
    if lacking.lack is Lack.REVERTING:
        raise Refused(f"{task.id} {lacking.standing}. {lacking.way_on}")
    if task.run or task.role is TaskRole.REVERT or task.change is None:
        raise Refused(f"{task.id} {lacking.standing}, and only a dispatched task can then be retried. {lacking.way_on}")
    return True


def _as_taken_back(world: World, task: Task, by: Actor) -> Task:
    """Make a reverted task like one that has failed after its landing, so that it is reopened as that would be."""
    view = view_of(task)
    change, commit = change_of(view), view.commit or ""
    who = f"by {task.reverted.by}" if task.reverted else "with `git revert`"
    reason = Reason(cause=Cause.REVERTED, detail=f"it had landed as {commit[:12]}, and was reverted {who}")
    # Its branch went when it landed, and git may since have collected the commit that was saved there.
    saved = OnBranch(branch=branch_of(task.id), commit=commit)
    landed = OnBranch(branch=terms_of(task).target.branch, commit=commit)
    # Otherwise anybody could land again, unasked, what an approver has taken back.
    sent_back = (
        None if by.is_approver else SentBack(by=task.reverted.by if task.reverted else "a person", commit=commit)
    )
    return world.update(
        task,
        reason=reason,
        outcome=task.outcome and replace(task.outcome, reason=reason),
        change=replace(change, saved=saved, delivered=landed, published=None),
        sent_back=sent_back,
        reverted=None,
        resolution=None,
        pull_request=None,
    )


def _require_affordable(world: World, task: Task) -> None:
    """Refuse a reopened task that admission would only fail again. The refusal takes the reopening back."""
    if problem := budget_problem(world, task):
        raise Refused(f"{task.id} could never start as it is: {problem}")


def _waits_for_setup(found: Subject) -> bool:
    """Whether it is blocked before its agent could start."""
    suspicion = found.change.suspicion if isinstance(found, TaskView) and found.change else None
    return suspicion is not None and suspicion.stage == "setup"


def _require_work(world: World, found: Subject) -> None:
    if not isinstance(found, TaskView):
        raise Refused(f"--checks-only is for one task, and {found.id} is a {found.kind}")
    has_files = found.change and (found.change.saved or (found.change.has_clone and not _waits_for_setup(found)))
    if not (found.role is TaskRole.REVERT or has_files):
        raise Refused(f"{found.id} has no change to check. Retry it without --checks-only")
    if (
        found.final
        and found.terms
        and is_elsewhere(world, found.terms, present_terms(world.settings, found.spec.repository))
    ):
        raise Refused(f"the work of {found.id} is in another repository. Retry it without --checks-only")
