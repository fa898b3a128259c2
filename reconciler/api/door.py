"""The door through which the command line, the dashboard and MCP change anything.

It does what cannot be done within a pass: the look-ups in the repository that a request needs, which are too slow for
the writer lock, and the tick that follows it. `people/controllers/door.py` says who may send what.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from reconciler.config.guards.text import one_line
from reconciler.config.terms import present_terms
from reconciler.config.values import replace
from reconciler.engine import loop
from reconciler.engine.planner import Plan, plan
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.work import work_of
from reconciler.people.controllers.decisions import Decide
from reconciler.people.controllers.door import Submission, authorize
from reconciler.people.controllers.request import Actor, Request
from reconciler.people.controllers.stepping_in.stopped import named_task
from reconciler.people.controllers.stepping_in.takeover import Resolve
from reconciler.tasks.controllers.lookup import task_view

T = TypeVar("T")

_FETCHES_AS = "+resolve"  # No task can have this id.


class Door:
    """One actor's way into a workspace."""

    def __init__(self, reconciler: Reconciler, actor: Actor) -> None:
        self.reconciler, self.actor = reconciler, actor
        self._wants_a_tick = False

    def submit(self, request: Request[T], fingerprint: str | None = None) -> T:
        """Commit the request and give its answer, or raise Refused."""
        authorize(self.reconciler.look(), self.actor, request)
        answer = self.reconciler.submit(Submission(self.actor, self._looked_up(request), fingerprint))
        self._wants_a_tick |= request.ticks
        return answer

    def rehearse(self, requests: Sequence[Request[Any]]) -> None:
        """Raise Refused if any of these would be refused now. Nothing is committed."""
        submissions = [Submission(self.actor, self._looked_up(request)) for request in requests]
        try:
            plan(self.reconciler.look(), submissions, only_requests=True)
        except Refused as refusal:
            raise Refused(f"nothing was changed: {refusal}") from None

    def follow_up(self, on_plan: Callable[[Plan], object] = lambda _: None) -> None:
        """Tick, if a request that was submitted is one that people expect to take effect at once.

        Raises Busy where the tick is left to another process, as it always is from inside a task.
        """
        if self._wants_a_tick:
            self._wants_a_tick = False
            loop.tick(self.reconciler, on_plan, by="command")

    def _looked_up(self, request: Request[T]) -> Request[T]:
        given: Any = request
        if isinstance(given, Decide) and given.approved and not given.without_edits:
            _refuse_if_edited(self.reconciler, given.id)
        if isinstance(given, Resolve) and given.commit is not None:
            return cast("Request[T]", replace(given, commit=_commit_on_target(self.reconciler, given.id, given.commit)))
        return request


def edits_by_hand(reconciler: Reconciler, name: str) -> str:
    """Where a change that waits for approval has been edited since its checks, in words. Empty if it has not been."""
    world = reconciler.look()
    change = world.records.get(Change, name)
    if not (change and change.state is ChangeState.AWAITING_APPROVAL):
        return ""
    from reconciler.merge.handlers.hand_edits import hand_edits  # Most requests need no git, which is slow to load.

    return hand_edits(reconciler.context, work_of(task_view(world, change)))


def _refuse_if_edited(reconciler: Reconciler, name: str) -> None:
    """An approval is for the snapshot, and a person who has edited the work would expect their edits to land."""
    if edits := edits_by_hand(reconciler, name):
        raise Refused(
            f"{name} was edited after its checks, {edits}, and an approval would land it without those edits. "
            f"`reconcile submit {name}` sends them through the checks. `reconcile approve {name} --without-edits` "
            "lands what was checked, and keeps them on a branch"
        )


def _commit_on_target(reconciler: Reconciler, name: str, given: str) -> str:
    """The whole id of the commit that has resolved a task. Its dependants will build on it, so it must be there."""
    from reconciler.merge.handlers import commits

    context, task = reconciler.context, named_task(reconciler.look(), name)
    if not re.fullmatch(r"\w[\w./~^@{}-]{0,200}", given):
        raise Refused(f"'{one_line(given, 80)}' is not the name of a commit")
    target = (task.terms or present_terms(context.settings)).target
    with commits.open_repository(context, target) as repository:
        tip = repository.tip(target.branch, target.remote, _FETCHES_AS)
        repository.unpin(_FETCHES_AS)
        commit = repository.git.text("rev-parse", "--verify", "--quiet", f"{given}^{{commit}}", ok=(0, 1, 128))
        if not commit:
            raise Refused(f"{repository.path} has no commit {given}")
        if not repository.is_ancestor(commit, tip):
            raise Refused(f"{commit[:12]} is not on {target.branch}. Land it there first, or leave --commit out")
    return commit
