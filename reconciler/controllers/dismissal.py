"""The request that takes a failure or an escalation off the list of what needs a person."""

from reconciler.controllers.attention import open_failures
from reconciler.controllers.base import Request
from reconciler.controllers.explain import subject
from reconciler.controllers.fingerprints import fingerprint_of
from reconciler.controllers.input_requests import all_waiting, answer
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.model.input_request import approval_fingerprint
from reconciler.model.pipeline import Run
from reconciler.model.wording import standing


class Dismiss(Request[str], frozen=True):
    """It stops nothing. For a run, it is about all of its steps and gates."""

    id: str
    by: str
    fingerprint: str | None = None
    """Of the ending that the person was shown. A later failure is news, and is not dismissed with it."""

    @property
    def needs_settings(self) -> bool:
        return False

    def apply(self, world: World) -> str:
        failures = [failure for failure in open_failures(world) if self.id in (failure.id, failure.run)]
        escalated = [task for task in all_waiting(world) if task.final and self.id in (task.id, task.run)]
        if not (failures or escalated):
            return self._with_nothing_listed(world)
        shown = [*(failure.fingerprint for failure in failures), *map(approval_fingerprint, escalated)]
        if self.fingerprint and (run := world.find(Run, self.id)):
            shown = [fingerprint_of(world, run)]
        if self.fingerprint and shown != [self.fingerprint]:
            raise Refused(f"{self.id} has ended again since you looked, so it was not dismissed; look at it again")
        for failure in failures:
            world.archive(failure)
        for task in escalated:
            answer(world, task, self.by, approved=False)
        return f"Dismissed {self.id}."

    def _with_nothing_listed(self, world: World) -> str:
        found = subject(world, self.id)
        if not found.final:
            raise Refused(f"{self.id} has not ended: it is {standing(found)}. Nothing was dismissed or stopped")
        return f"{self.id} needs nobody; it has ended as {standing(found)}."
