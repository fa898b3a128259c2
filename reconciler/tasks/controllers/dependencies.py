"""Says whether a dependency is met. It is only if we know that its task is done, and has not been reverted.

Dispatch, admission and the merge queue all ask here. The ledger is asked first. Of a task that it does not have, we go
by what pruning remembered, and then by the files among the events. Git knows of reverts that the ledger does not, such
as a person's `git revert`. Asking it costs a process, so that is done only where work is about to start or land.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import one_line
from reconciler.config.repositories import repositories_in_use
from reconciler.config.terms import Target, target_of
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.wording import is_rejection, spoken
from reconciler.core.world import World
from reconciler.people.controllers.input_requests import waiting_for_person
from reconciler.people.model.dealings import CHECKS_ONLY, Reversal, Verb
from reconciler.pipelines.model.run import Run, Step
from reconciler.tasks.controllers.local_branch import landings_before
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.model.effects import REVERTED, Landings, LandingsOn, LastCloseout, RemainsOf
from reconciler.tasks.model.queues import OpenReverts
from reconciler.tasks.model.task import Task, TaskFields, TaskState
from reconciler.tasks.model.view import delivered_commit

_DAY_S = 86400
_DO_WITHOUT = "If its work is in place or not needed, remove it from depends_on"


class Lack(Enum):
    """The ways in which a dependency is not met."""

    UNFINISHED = auto()
    """Its task is under way, or escalated to a person."""
    ENDED_BADLY = auto()
    REVERTING = auto()
    REVERTED = auto()
    NO_RECORD = auto()
    """The ledger has no such task, and nothing else says that it is done."""


class Unmet(NamedTuple):
    """A dependency that is not met. As text, it is its name and how it stands."""

    name: str
    lack: Lack
    standing: str
    way_on: str = ""
    since: float = 0
    """When it was reverted, if the ledger knows that."""

    def __str__(self) -> str:
        return f"{self.name}, which {self.standing}"


def unmet(world: World, name: str, *, ask_git: bool = False) -> Unmet | None:
    """Why the task with this id does not count as done, if it does not."""
    task = None if id_problem(name) else world.find(Task, name)
    if task is None:
        return _unmet_without_record(world, name)
    if task.state is TaskState.DONE:
        return _unmet_though_done(world, task, ask_git=ask_git)
    if not task.final or waiting_for_person(world, name):
        return Unmet(name, Lack.UNFINISHED, f"is {spoken(task_view(world, task).state)}")
    way_on = f"`reconcile retry {name}` goes on, or `reconcile resolve {name}` if it was done another way"
    standing = "was rejected" if is_rejection(task.state, task.reason) else f"is {task.state}"
    return Unmet(name, Lack.ENDED_BADLY, standing, way_on)


def follow_reverts(task: Task, find: Callable[[str], Task | None]) -> tuple[Task, bool]:
    """The last of a task, its revert, that revert's revert and so on; and whether the task's change is in place."""
    in_place = True
    while task.reverted:
        if (revert := find(task.reverted.task)) is None:
            return task, False
        task, in_place = revert, not in_place
    return task, in_place


def standing_reversal(task: TaskFields, find: Callable[[str], Task | None]) -> Reversal | None:
    """What has taken the task's change back, unless that has been reverted in its turn."""
    revert = task.reverted and find(task.reverted.task)
    return task.reverted if not revert or follow_reverts(revert, find)[1] else None


def _unmet_though_done(world: World, task: Task, *, ask_git: bool) -> Unmet | None:
    last, in_place = follow_reverts(task, lambda name: world.find(Task, name))
    if revert := world.records.index(OpenReverts).by_reverted.get(last.id):
        return Unmet(task.id, Lack.REVERTING, f"has a revert under way ({revert})", "Wait until that has ended")
    if not in_place:
        way_on = _DO_WITHOUT if last.reverted else f"`reconcile revert {last.id}` brings it back"
        return Unmet(task.id, Lack.REVERTED, "was reverted", way_on, last.since)
    # Where the target held the change already, `commit` is somebody else's.
    commit = delivered_commit(task)
    own = commit if task.resolution or (task.change and task.change.merge_sha) else None
    if ask_git and task.terms and commit:
        landings = landings_since(world, task.terms.target, task.created_at if own else world.workspace.created_at)
        if landings.reverted & {own, landings.commits.get(task.id)}:
            return Unmet(task.id, Lack.REVERTED, "was reverted in git", "`git revert` of that revert brings it back")
    return None


def _unmet_without_record(world: World, name: str) -> Unmet | None:
    unknown = Unmet(
        f"'{one_line(name)}'",
        Lack.NO_RECORD,
        "is no task",
        "Correct or remove that name, or dispatch a task of that name",
    )
    if id_problem(name):
        return unknown
    remains = world.query(RemainsOf(key=name))
    closeout = None if remains.pruned else world.query(LastCloseout(key=name))
    if not (remains.pruned or closeout):
        return None if remains.has_marker else unknown
    ending = closeout.state if closeout else remains.ending
    if ending in (None, TaskState.DONE):
        for repository in repositories_in_use(world.settings):
            landings = landings_since(world, target_of(world.settings, repository), world.workspace.created_at)
            if commit := landings.commits.get(name):
                ending = REVERTED if commit in landings.reverted else TaskState.DONE
    if ending == TaskState.DONE:
        return None
    if ending == REVERTED:
        return Unmet(name, Lack.REVERTED, "was reverted", _DO_WITHOUT)
    if closeout:
        way_on = f"Dispatch it again, which brings it back, and then `reconcile retry {name}`"
        return Unmet(name, Lack.NO_RECORD, f"ended as {ending} and is not in the ledger", way_on)
    standing = f"ended as {ending} and was pruned" if ending else "was pruned, and is not known to be done"
    return Unmet(name, Lack.NO_RECORD, standing, f"Dispatch its work under a new id, and name that. {_DO_WITHOUT}")


def landings_since(world: World, target: Target, since: float) -> Landings:
    """A whole day is allowed for a wrong clock, and tasks of one day share the answer."""
    day = max(0, int(since // _DAY_S) - 1) * _DAY_S
    return world.query(LandingsOn(key=f"{target} {day}", target=target, since=day))


def unmet_of(world: World, task: Task, *, ask_git: bool = False) -> Iterator[Unmet]:
    return filter(None, (unmet(world, name, ask_git=ask_git) for name in _upstream_of(world, task)))


def _upstream_of(world: World, task: Task) -> Sequence[str]:
    """A step's task is made when its dependencies have succeeded, so only a revert of what they landed can hold it."""
    if not task.run:
        return task.after
    run, step = world.records.get(Run, task.run), world.records.get(Step, task.id)
    if not (run and step):
        return ()
    return [upstream.id for terms in run.all_terms.values() for upstream in landings_before(world, run, step, terms)]


def reason_to_stop(task: Task, lacking: Unmet, *, is_finished: bool = False) -> Reason:
    """What a task is escalated with when what it comes after has gone. Work that is finished needs no agent again."""
    retry = Action(Verb.RETRY, task.id, CHECKS_ONLY if is_finished else "", "goes on after that")
    without = Action(Verb.TAKE if task.spec.scope else Verb.RESOLVE, task.id, purpose="lets you go on without it")
    return Reason(
        cause=Cause.DEPENDENCY, detail=f"it comes after {lacking}. {lacking.way_on}", actions=(retry, without)
    )
