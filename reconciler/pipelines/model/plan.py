"""A plan: the tasks that a step's agent has written, once they have been found to lie within the step's ceiling.

It is data on the planner's task, whose states say whether it is being checked or waits for a person. Its tasks become
steps of the run in the commit that closes the planner out.
"""

from reconciler.config.compiled import Argv, StepRule, TaskFile, TaskSpec
from reconciler.config.guards.text import count, one_line
from reconciler.config.values import Value
from reconciler.core.effects import Facts, Job, Outside


class Plan(Value, frozen=True, kw_only=True):
    tasks: tuple[StepRule, ...]
    """Under their own short names, each after those that it depends on."""
    cleared: bool = False
    """Whether the plan has been approved, or needs no approval."""
    approved_by: str | None = None

    @property
    def size(self) -> str:
        return f"{count(len(self.tasks), 'task')}, {sum(task.spec.token_estimate for task in self.tasks):,} tokens"

    @property
    def stages(self) -> dict[str, int]:
        """The stage of each task: one more than the latest stage of those that it depends on."""
        stages: dict[str, int] = {}
        for task in self.tasks:
            stages[task.id] = 1 + max((stages[need] for need in task.needs), default=0)
        return stages

    def lines(self) -> list[str]:
        """The graph as text: one line for each task, stage by stage."""
        stages = self.stages
        return [f"{stages[task.id]}. {_line(task)}" for task in sorted(self.tasks, key=lambda task: stages[task.id])]


def teams_of(task: StepRule) -> tuple[str, ...]:
    return task.spec.pool or (task.team,)


def _line(task: StepRule) -> str:
    scope, after = task.spec.scope, f" (after {', '.join(task.needs)})" if task.needs else ""
    terms = [
        " or ".join(teams_of(task)),
        *([", ".join(scope.paths) or "read-only", scope.merge_policy] if scope else []),
    ]
    return f"{task.id}{after}: {task.spec.title} [{one_line('; '.join(terms), 300)}]"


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
    """What is left of its run's budget."""
    verify: tuple[Argv, ...]
    """The repository's, as its run has frozen them."""

    def preview(self, outside: Outside) -> PlanChecked:
        return PlanChecked()
