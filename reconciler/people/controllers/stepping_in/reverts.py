"""Takes a landed change back, and keeps what was built on it from landing.

A revert is a task of its own, with no agent, whose work is the inverse of the commit that landed. So it passes the
guard, the queue and the repository's checks as any change does, and `audit` holds it against the ledger. The task's
own `verify` is left out, since that usually tests the very thing that is being taken back.
"""

from collections.abc import Iterator

from reconciler.config.compiled import Scope, TaskSpec
from reconciler.config.guards.ids import TASK_MAX
from reconciler.config.terms import present_terms
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.controllers.footing import WAITS_FOR_A_PERSON
from reconciler.merge.controllers.stack import stack_of
from reconciler.merge.controllers.stages import block, escalate
from reconciler.merge.model.change import Blocker, Change, ChangeState
from reconciler.people.controllers.request import Actor, Request
from reconciler.people.controllers.stepping_in.handover import hand_over
from reconciler.people.controllers.stepping_in.stopped import named_task
from reconciler.people.model.dealings import Handover, Reversal
from reconciler.pipelines.controllers.runs import id_taken
from reconciler.tasks.controllers.dependencies import Lack, follow_reverts, reason_to_stop, unmet_of
from reconciler.tasks.controllers.lookup import settings_of, task_of
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.report import Report
from reconciler.tasks.model.task import Round, Task, TaskRole, TaskState, scope_of, terms_of
from reconciler.tasks.model.usage import Budget
from reconciler.tasks.model.view import TaskView, has_own_commit, view_of


class RevertTask(Request[str], frozen=True):
    """Take a landed change back. The request is the approval."""

    id: str

    def apply(self, world: World, by: Actor) -> str:
        landed = named_task(world, self.id)
        reversal = Reversal(task=landed.id, commit=_own_commit(landed), by=by.name)
        name, earlier = _revert_of(world, landed)
        if earlier and not earlier.final:
            raise Refused(f"{self.id} is being reverted already, by {name}")
        if earlier and earlier.state is TaskState.DONE:
            last, is_in_place = follow_reverts(earlier, lambda task_id: world.find(Task, task_id))
            way_on = "" if is_in_place else f", and was then brought back. `reconcile revert {last.id}` undoes that"
            raise Refused(f"{self.id} has been reverted already, by {name}{way_on}")
        if earlier:
            world.update(world.restore(Task, name), reverts=reversal)
            Retry(name, checks_only=True).apply(world, by)
        else:
            task = _create(world, name, landed, reversal)
            hand_over(world, task, Handover(kind="checks", by=by.name), f"{by.name} takes {self.id} back")
        return f"Reverting {self.id} as the task {name}. It goes through the queue and the checks."


def _own_commit(task: TaskView) -> str:
    if task.state != TaskState.DONE:
        raise Refused(f"{task.id} is {spoken(task.state)}, and only a change that has landed can be reverted")
    # A pull request that was merged in the middle of a round has landed too, though its change never got that far.
    if not (task.commit and (task.was_merged or has_own_commit(task))):
        raise Refused(f"{task.id} landed no commit of its own: {task.reason}")
    return task.commit


def _revert_of(world: World, landed: TaskView) -> tuple[str, Task | None]:
    """The id of its revert, and that task if there is one."""
    stem = f"{landed.id[: TASK_MAX - 20].rstrip('.')}.revert"
    name, number = stem, 1
    while id_taken(world, name):
        # A task that was retried after a revert has landed another commit, which needs a revert of its own.
        reverts = (found := world.find(Task, name)) and found.reverts
        if reverts and (reverts.task, reverts.commit) == (landed.id, landed.commit):
            return name, found
        number += 1
        name = f"{stem}-{number}"
    return name, None


def reverts_of(world: World, task: TaskView) -> Iterator[Task]:
    """The task's revert, that one's revert and so on. Only the last can be under way, or have ended badly."""
    while has_own_commit(task) or task.reverted:
        if (revert := _revert_of(world, task)[1]) is None:
            return
        yield revert
        task = view_of(revert)


def _create(world: World, name: str, landed: TaskView, reversal: Reversal) -> Task:
    repository, policy = settings_of(world, landed).repository, scope_of(landed).merge_policy
    policy = policy if policy in repository.allowed_merge_policies else repository.merge_policy
    spec = TaskSpec(
        title=f"Revert {landed.id}: {landed.title}".removesuffix(": "),
        scope=Scope(paths=scope_of(landed).paths, merge_policy=policy),
        repository=landed.spec.repository,
        timeout_s=landed.spec.timeout_s,
    )
    world.create(Budget(id=name, limit=world.settings.limits.task_tokens))
    task = Task(
        id=name,
        team=landed.team,
        spec=spec,
        terms=replace(present_terms(world.settings, landed.spec.repository), target=terms_of(landed).target),
        values=landed.values,
        budget=name,
        round=Round(opened_at=world.now, report=Report(summary=f"This reverts commit {reversal.commit}.")),
        role=TaskRole.REVERT,
        reverts=reversal,
    )
    return world.create(task, f"requested by {reversal.by}")


def note_reverted(world: World, task: Task) -> None:
    """A consequence of closeout. The landed task stays `done`, since its marker has been acted on."""
    commit = view_of(task).commit
    if task.reverts and task.state is TaskState.DONE and commit and scope_of(task).merge_policy != "none":
        reversal = Reversal(task=task.id, commit=commit, by=task.reverts.by)
        world.amend(Task, task.reverts.task, lambda landed: replace(landed, reverted=reversal))


_ON_ITS_WAY = (ChangeState.IN_LINE, ChangeState.STACKED)
_STANDING_STILL = (ChangeState.BLOCKED, *WAITS_FOR_A_PERSON)


def _may_land_now(world: World, change: Change) -> bool:
    """Asking git is too slow for every pass, and nothing lands from a stack while its first change is at work."""
    if change.state is not ChangeState.STACKED:
        return change.entry.place == world.seq
    first = stack_of(world, change.queue)[:1]
    return not world.has_committed(change) or any(each.state is ChangeState.STACKED for each in first)


def _hold_dependant(world: World, change: Change) -> None:
    """Hold a change while what it comes after is being reverted, and escalate it, with its work, once that is gone."""
    if change.delivered or change.in_doubt:
        return
    task = task_of(world, change)
    is_submitted = task.round.handover is not None and task.round.handover.kind == "submit"
    for lacking in unmet_of(world, task, ask_git=_may_land_now(world, change)):
        # A person who submits the work after the revert has decided that it does without.
        if lacking.lack is Lack.REVERTED and not (is_submitted and task.round.opened_at > lacking.since):
            escalate(world, change, reason_to_stop(task, lacking, is_finished=True))
            return
        if lacking.lack is Lack.REVERTING and change.state in _ON_ITS_WAY:
            block(world, change, Blocker(text=f"it comes after {lacking}"))
            return


CONTROLLERS = (Controller(Change, (*_ON_ITS_WAY, *_STANDING_STILL), _hold_dependant),)
