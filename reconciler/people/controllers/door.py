"""The one way in which a request is applied: who may send it, and whether it is still about what they saw.

Every front end goes through here. The command line, the dashboard and MCP do so by `api/door.py`, which takes the lock
for them, and the chat from within a pass. So a rule about permission or staleness is written once, and holds for all.
"""

from typing import Any, Generic, TypeVar

from msgspec import Struct

from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.model.change import Change
from reconciler.people.controllers.attention import open_failures
from reconciler.people.controllers.explain import subject
from reconciler.people.controllers.fingerprints import fingerprint_of
from reconciler.people.controllers.input_requests import all_waiting, waiting_for_person
from reconciler.people.controllers.request import Actor, Permission, Request, Role
from reconciler.tasks.model.task import Task

T = TypeVar("T")

_CLOCK_SKEW_S = 5


class Submission(Struct, Generic[T], frozen=True):
    """A request, with who has sent it and what they had in front of them."""

    actor: Actor
    request: Request[T]
    fingerprint: str | None = None
    """The fingerprint of what they were shown. Without one, they mean the work as it is now."""
    sent_at: float | None = None
    """When a chat message was sent, which may be a day ago. It cannot answer what was asked after that."""

    def apply(self, world: World) -> T:
        """Make the request's mutations and give its answer, or raise Refused."""
        authorize(world, self.actor, self.request)
        self._refuse_if_stale(world, self.request.subject)
        return self.request.apply(world, self.actor)

    def _refuse_if_stale(self, world: World, name: str | None) -> None:
        if self.fingerprint is not None:
            now = world.workspace.key if name is None else fingerprint_of(world, subject(world, name))
            if self.fingerprint != now:
                what = name or "the workspace"
                raise Refused(f"{what} has changed since you looked, so nothing was done; look at it again")
        if name and self.sent_at is not None and self.sent_at < _asked_at(world, name) - _CLOCK_SKEW_S:
            raise Refused(f"You sent that before {name} asked what it asks now. Look at it, then send it again.")


def authorize(world: World, actor: Actor, request: Request[Any]) -> None:
    """Raises Refused unless the actor may send the request."""
    match request.permission:
        case Permission.DECIDE:
            require_approver(actor)
        case Permission.PERSON:
            _require_person(actor)
        case Permission.START_WORK:
            # Handing out work would be a way around the caller's own scope.
            task = world.records.get(Task, actor.task or "")
            if task and task.spec.scope and actor.is_agent_in(world):
                raise Refused(
                    f"{task.id} works within a scope, so it may not start other work. Report it as a follow-up"
                )
        case Permission.ANYBODY:
            pass


def require_approver(actor: Actor) -> None:
    _require_person(actor)
    if actor.role is not Role.APPROVER:
        raise Refused(f"{actor.name} is not among the approvers ({', '.join(actor.approvers)}) of reconciler.yaml")


def _require_person(actor: Actor) -> None:
    if actor.task:
        raise Refused(f"this is a process of the task {actor.task}, and only a person may decide")
    if actor.role is Role.COORDINATOR:
        raise Refused("only a person may decide")


def _asked_at(world: World, name: str) -> float:
    """When what this id stands for last came to a person, or 0. For a run, that is the latest of its parts."""
    if asking := waiting_for_person(world, name) or world.records.get(Change, name):
        return asking.since
    needs = (*open_failures(world), *all_waiting(world))
    return max((need.since for need in needs if name in (need.id, need.run)), default=0)
