"""Requests in which a person decides about existing work. Each answers with a sentence."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from reconciler.controllers.base import Request
from reconciler.controllers.explain import Subject, approval_fingerprint, subject
from reconciler.controllers.merge.approval import decide_merge
from reconciler.controllers.notifications.notices import announce_waivers, clean
from reconciler.controllers.pipeline.gates import approve_gate
from reconciler.controllers.task.lifecycle import reopen, withdraw
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.model.pipeline import Gate, Run, Step
from reconciler.model.task import Task
from reconciler.model.usage import Budget


@dataclass(frozen=True)
class Decide(Request[str]):
    """Approve or reject. The caller has made sure that `by` may."""

    id: str
    by: str
    approved: bool
    note: str = ""
    fingerprint: str | None = None
    """Of what the person was shown. The decision is refused if something else is being asked by now."""

    def apply(self, world: World) -> str:
        found = subject(world, self.id)
        if isinstance(found, Task) and found.state == "escalated" and not self.approved:
            return _dismiss(world, found)
        if not isinstance(found, Gate | Task) or found.state != "awaiting_approval":
            waiting = [r.id for kind in (Gate, Task) for r in world.records.of(kind, "awaiting_approval")]
            others = ", ".join(waiting) or "nothing"
            raise Refused(f"{self.id} is not waiting for approval; it is {found.state}. Waiting: {others}")
        if self.fingerprint not in (None, approval_fingerprint(found)):
            raise Refused(f"{self.id} has changed since you were asked; look at it again")
        if isinstance(found, Task):
            decide_merge(world, found, approved=self.approved, by=self.by, note=self.note)
        elif self.approved:
            approve_gate(world, found, self.by)
        else:
            reason = clean(f"rejected by {self.by}" + (f": {self.note}" if self.note else ""))
            world.transition(found, "fail", reason, decided_by=self.by)
        return f"{'Approved' if self.approved else 'Rejected'} {self.id}."


def _dismiss(world: World, task: Task) -> str:
    if world.records.get(Task, task.id):  # One that is in the archive needs nobody any more.
        world.update(task, dismissed=True)
    return f"Dismissed the escalation of {task.id}."


@dataclass(frozen=True)
class Cancel(Request[str]):
    id: str
    by: str

    def apply(self, world: World) -> str:
        found = subject(world, self.id)
        if isinstance(found, Task) and found.state == "escalated":
            return _dismiss(world, found)
        if isinstance(found, Gate):
            raise Refused(f"{self.id} is a gate; reject it, or cancel its run {found.run}")
        if found.state == "cancelled":
            return f"{self.id} is cancelled already."
        if found.final or (isinstance(found, Task) and found.outcome):
            raise Refused(f"{self.id} has ended already ({found.state}), so there is nothing to cancel")
        if isinstance(found, Run):
            world.update(found, cancelled_by=self.by)
            for step in world.records.of(Step, *Step.machine.open, run=found.id):
                self._cancel(world, world.records.get(Task, step.id) if step.state == "running" else step)
        else:
            self._cancel(world, found)
        return f"Cancelling {self.id}."

    def _cancel(self, world: World, found: Task | Step | None) -> None:
        if isinstance(found, Task):
            withdraw(world, found, self.by)
        elif found:
            world.transition(found, "cancel", f"cancelled by {self.by}")


@dataclass(frozen=True)
class Retry(Request[str]):
    id: str
    by: str
    note: str = ""
    budget: int | None = None
    """A new limit for the task's or its run's tokens."""
    waivers: dict[str, str] = field(default_factory=dict[str, str])

    def apply(self, world: World) -> str:
        found = subject(world, self.id)
        if isinstance(found, Task) and found.parent:
            raise Refused(f"{self.id} is a review; retry {found.parent}")
        if found.state in ("done", "succeeded", "passed") or not (found.final or self.budget):
            raise Refused(f"{self.id} is {found.state}; only work that has ended badly can be retried")
        owner = found.id if isinstance(found, Run) else found.run or found.id
        try:
            budget = world.restore(Budget, owner)
            if self.budget:
                world.update(budget, limit=self.budget, warned=False)
            if not found.final:
                return f"The budget of {owner} is now {self.budget:,} tokens."
            if isinstance(found, Task) and not found.run:
                self._reopen(world, found.id)
            else:
                self._retry_in_run(world, world.restore(Run, owner), found)
        except LookupError as error:
            raise Refused(f"{self.id} cannot be retried: {error}") from None
        return f"Retrying {self.id}."

    def _reopen(self, world: World, task_id: str) -> None:
        task = reopen(world, world.restore(Task, task_id), f"retried by {self.by}", self.note)
        if self.waivers:
            task = world.update(task, spec=replace(task.spec, waivers=task.spec.waivers | self.waivers))
            announce_waivers(world, task.id, self.by, self.waivers)
        if self.budget and not task.run:
            world.update(task, spec=replace(task.spec, token_estimate=self.budget))

    def _retry_in_run(self, world: World, run: Run, found: Subject) -> None:
        reason = f"retried by {self.by}"
        if run.state == "succeeded":
            raise Refused(f"{run.id} has succeeded, so there is nothing to retry")
        if run.cancelled_by and not run.final:
            raise Refused(f"{run.id} is still being cancelled; retry when it has ended")
        if run.final:
            world.transition(run, "retry", reason, cancelled_by=None)
        for gate in [world.restore(Gate, run.part(name)) for name in run.gates]:
            if gate.state in ("failed", "dropped"):
                world.transition(gate, "reset", reason, checks=0, decided_by=None)
        for step in [world.restore(Step, run.part(name)) for name in run.steps]:
            chosen = isinstance(found, Run) or step.id == found.id or bool(run.cancelled_by)
            if step.state == "skipped" or (chosen and step.state == "cancelled" and not step.has_task):
                world.transition(step, "reset", reason)
            elif chosen and step.state in ("failed", "cancelled"):
                world.transition(step, "retry", reason)
                self._reopen(world, step.id)


@dataclass(frozen=True)
class Pause(Request[str]):
    by: str
    paused: bool = True

    def apply(self, world: World) -> str:
        if world.paused != self.paused:
            trigger = "pause" if self.paused else "resume"
            world.transition(world.workspace, trigger, f"{trigger}d by {self.by}")
        return "Paused: what is running goes on, and nothing new starts." if self.paused else "Resumed."
