"""Requests in which a person decides about existing work. Each answers with a sentence."""

from reconciler.controllers.base import Request
from reconciler.controllers.explain import Subject, subject
from reconciler.controllers.input_requests import answer, awaiting_approval, waiting_for_person
from reconciler.controllers.merge.route import decide_change
from reconciler.controllers.notifications.backoff import listen_again
from reconciler.controllers.notifications.notices import announce_waivers, clean
from reconciler.controllers.pipeline.gates import decide_gate
from reconciler.controllers.pipeline.steps import reopen_step
from reconciler.controllers.task.lifecycle import reopen, withdraw
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.guards.text import one_line
from reconciler.model.input_request import approval_fingerprint
from reconciler.model.pipeline import Gate, GateState, Run, RunState, Step, StepState
from reconciler.model.task import Cancellation, Task, TaskState, TaskView, change_of
from reconciler.model.usage import Budget
from reconciler.model.workspace import WorkspaceState
from reconciler.spec.terms import differences, present_terms
from reconciler.spec.values import replace


class Decide(Request[str], frozen=True):
    """Approve or reject. The caller has made sure that `by` may."""

    id: str
    by: str
    approved: bool
    note: str = ""
    fingerprint: str | None = None
    """Of what the person was shown. The decision is refused if something else is being asked by now."""

    def apply(self, world: World) -> str:
        found, asking = subject(world, self.id), waiting_for_person(world, self.id)
        if asking and self.fingerprint not in (None, approval_fingerprint(asking)):
            raise Refused(f"{self.id} has changed since you were asked; look at it again")
        if found.state == TaskState.ESCALATED and not self.approved:
            return _dismiss(world, self.id, self.by)
        if asking is None or asking.final:
            others = ", ".join(record.id for record in awaiting_approval(world)) or "nothing"
            raise Refused(f"{self.id} is not waiting for approval; it is {found.state}. Waiting: {others}")
        if isinstance(asking, Gate):
            decide_gate(world, asking, self.by, approved=self.approved, note=self.note)
        else:
            decide_change(world, change_of(asking), self.by, approved=self.approved, note=self.note)
        return f"{'Approved' if self.approved else 'Rejected'} {self.id}."


def _dismiss(world: World, name: str, by: str) -> str:
    if asking := waiting_for_person(world, name):  # One that is in the archive needs nobody any more.
        answer(world, asking, by, approved=False)
    return f"Dismissed the escalation of {name}."


class Cancel(Request[str], frozen=True):
    id: str
    by: str

    def apply(self, world: World) -> str:
        found = subject(world, self.id)
        if found.state == TaskState.ESCALATED:
            return _dismiss(world, self.id, self.by)
        if isinstance(found, Gate):
            raise Refused(f"{self.id} is a gate; reject it, or cancel its run {found.run}")
        if found.state == TaskState.CANCELLED:
            return f"{self.id} is cancelled already."
        if found.final or (isinstance(found, TaskView) and found.outcome):
            raise Refused(f"{self.id} has ended already ({found.state}), so there is nothing to cancel")
        if isinstance(found, Run):
            world.update(found, cancelled_by=self.by)
        for part in world.records.of(Step, *Step.machine.open, run=found.id) if isinstance(found, Run) else [found]:
            if isinstance(part, Step) and part.state is StepState.PENDING:
                world.transition(part, StepState.CANCELLED, f"cancelled by {self.by}")
            elif task := world.records.get(Task, part.id):
                withdraw(world, task, Cancellation(by=self.by))
        return f"Cancelling {self.id}."


class Retry(Request[str], frozen=True):
    """The work goes on under the terms that reconciler.yaml has now, and the answer says how they differ."""

    id: str
    by: str
    note: str = ""
    budget: int | None = None
    """A new limit for the task's or its run's tokens."""
    waivers: dict[str, str] = {}
    team: str | None = None
    """Another team for the task."""

    def apply(self, world: World) -> str:
        found = subject(world, self.id)
        if isinstance(found, TaskView) and found.review_of:
            raise Refused(f"{self.id} is a review; retry {found.review_of}")
        ended_well = found.state in (TaskState.DONE, RunState.SUCCEEDED, GateState.PASSED)
        if ended_well or not (found.final or (self.budget and not self.team)):
            raise Refused(f"{self.id} is {found.state}; only work that has ended badly can be retried")
        owner = found.id if isinstance(found, Run) else found.run or found.id
        try:
            budget = world.restore(Budget, owner)
            if self.budget:
                world.update(budget, limit=self.budget, warned=False)
            if not found.final:
                return f"The budget of {owner} is now {self.budget:,} tokens."
            if self.team:
                self._check_team(world, found, self.team)
            if isinstance(found, TaskView) and not found.run:
                changed = self._reopen(world, found.id)
            else:
                changed = self._retry_in_run(world, world.restore(Run, owner), found)
        except LookupError as error:
            raise Refused(f"{self.id} cannot be retried: {error}") from None
        news = f" Its terms have changed: {'; '.join(dict.fromkeys(changed))}." if changed else ""
        return f"Retrying {self.id}.{news}"

    def _check_team(self, world: World, found: Subject, team: str) -> None:
        from reconciler.spec.team_rules import team_problems  # It brings pydantic, which no tick should load.

        if not isinstance(found, TaskView):
            raise Refused(f"--team is for one task, and {self.id} is a {found.kind}")
        for problem in team_problems(team, world.settings, prompt=bool(found.spec.prompt_digest)):
            raise Refused(problem)
        if found.run and team not in (allowed := world.restore(Run, found.run).allowed_teams):
            raise Refused(f"team '{team}' is not in the allowed_teams of {found.run} ({', '.join(allowed)})")

    def _reopen(self, world: World, task_id: str) -> list[str]:
        task, terms = world.restore(Task, task_id), present_terms(world.settings)
        changed = differences(task.terms, terms) if task.terms else []
        if self.team and task.id == self.id and self.team != task.team:
            changed.append(f"its team was {task.team}, and is now {self.team}")
            task = world.update(task, team=self.team)
        reason = one_line(clean("; ".join([f"retried by {self.by}", *changed])), 600)
        task = (
            reopen_step(world, task, reason, self.note) if task.run else reopen(world, task, terms, reason, self.note)
        )
        if self.waivers:
            task = world.update(task, spec=replace(task.spec, waivers=task.spec.waivers | self.waivers))
            announce_waivers(world, task.id, self.by, self.waivers)
        if self.budget and not task.run:
            world.update(task, spec=replace(task.spec, token_estimate=self.budget))
        return changed

    def _retry_in_run(self, world: World, run: Run, found: Subject) -> list[str]:
        reason, everything = f"retried by {self.by}", isinstance(found, Run) or bool(run.cancelled_by)
        if run.state is RunState.SUCCEEDED:
            raise Refused(f"{run.id} has succeeded, so there is nothing to retry")
        if run.cancelled_by and not run.final:
            raise Refused(f"{run.id} is still being cancelled; retry when it has ended")
        changed: list[str] = []
        if run.terms:
            changed += differences(run.terms, terms := present_terms(world.settings))
            run = world.update(run, terms=terms)
        if run.final:
            world.transition(run, RunState.PENDING, reason, cancelled_by=None)
        for gate in [world.restore(Gate, run.part(name)) for name in run.gates]:
            if gate.state in (GateState.FAILED, GateState.DROPPED):
                world.transition(gate, GateState.PENDING, reason, checks=0, decided_by=None)
        for step in [world.restore(Step, run.part(name)) for name in run.steps]:
            chosen = (everything or step.id == found.id) and step.state in (StepState.FAILED, StepState.CANCELLED)
            if step.state is StepState.SKIPPED or (chosen and not step.has_task):
                world.transition(step, StepState.PENDING, reason)
            elif chosen:
                world.transition(step, StepState.RUNNING, reason)
                changed += self._reopen(world, step.id)
        return changed


class Pause(Request[str], frozen=True):
    by: str
    paused: bool = True

    def apply(self, world: World) -> str:
        if world.paused != self.paused:
            state, verb = (WorkspaceState.PAUSED, "paused") if self.paused else (WorkspaceState.ACTIVE, "resumed")
            world.transition(world.workspace, state, f"{verb} by {self.by}")
        if not self.paused:
            listen_again(world)
        return "Paused: what is running goes on, and nothing new starts." if self.paused else "Resumed."
