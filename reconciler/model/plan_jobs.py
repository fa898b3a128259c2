"""What a planner's task owes to the outside."""

from reconciler.model.effects import Facts, Job, Outside
from reconciler.spec.compiled import Argv, TaskFile, TaskSpec


class PlanChecked(Facts, frozen=True, kw_only=True):
    tasks: tuple[TaskFile, ...] = ()
    """In the order in which they would start. There are none if there is a finding."""
    findings: tuple[str, ...] = ()
    written: str = ""
    """The files as the agent left them, to remind its next attempt."""


class CheckPlan(Job[PlanChecked], frozen=True, kw_only=True):
    """Read the task files of the latest attempt, and hold them against the validator and the ceiling."""

    planner: str
    attempt_key: str
    spec: TaskSpec
    max_tasks: int
    tokens_left: int
    """Of its run's budget."""
    verify: tuple[Argv, ...]
    """The repository's, as its run has frozen them."""

    def preview(self, outside: Outside) -> PlanChecked:
        return PlanChecked()
