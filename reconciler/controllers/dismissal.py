"""The request that takes a failure or an escalation off the list of what needs a person."""

from reconciler.controllers.attention import open_failures
from reconciler.controllers.explain import subject
from reconciler.controllers.input_requests import all_waiting, answer
from reconciler.controllers.request import Actor, Permission, Request
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.model.wording import standing


class Dismiss(Request[str], frozen=True):
    """Take an ending off the list, and stop nothing. A run's id stands for all of its steps and gates."""

    id: str

    @property
    def permission(self) -> Permission:
        return Permission.PERSON

    @property
    def ticks(self) -> bool:
        return True

    @property
    def needs_settings(self) -> bool:
        return False

    def apply(self, world: World, by: Actor) -> str:
        failures = [failure for failure in open_failures(world) if self.id in (failure.id, failure.run)]
        escalated = [task for task in all_waiting(world) if task.final and self.id in (task.id, task.run)]
        if not (failures or escalated):
            return self._with_nothing_listed(world)
        for failure in failures:
            world.archive(failure)
        for task in escalated:
            answer(world, task, by.name, approved=False)
        return f"Dismissed {self.id}."

    def _with_nothing_listed(self, world: World) -> str:
        found = subject(world, self.id)
        if not found.final:
            raise Refused(f"{self.id} has not ended: it is {standing(found)}. Nothing was dismissed or stopped")
        return f"{self.id} needs nobody; it has ended as {standing(found)}."
