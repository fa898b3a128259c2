"""The question whether a target fails its own checks, with no change on top.

A `BaselineCheck` exists from the first failure that might not be a change's own, until the target passes or nobody
waits for it. There is one for each target, set of commands and what those can reach, so all the tasks that it holds
share its runs.
"""

from enum import StrEnum

from msgspec import field

from reconciler.checks.model.evidence import Stage
from reconciler.checks.model.jobs import Checked, CheckEnvironment
from reconciler.config.compiled import ACCESS_SETTINGS, Argv, digest
from reconciler.config.settings import TestsSettings
from reconciler.core.effects import SIMULATED, Facts, Job, Outside
from reconciler.core.machine import StateMachine
from reconciler.core.record import Record, initial
from reconciler.tasks.model.task import TaskFields, terms_of


class BaselineState(StrEnum):
    CHECKING = "checking"
    RED = "red"


class BaselineCheck(Record, frozen=True, kw_only=True, tag="tip"):
    kind = "tip"
    machine = StateMachine(
        {
            BaselineState.CHECKING: (BaselineState.RED,),
            BaselineState.RED: (BaselineState.CHECKING,),
        },
        working=(BaselineState.CHECKING,),
    )

    state: BaselineState = initial(BaselineState.CHECKING)
    stage: Stage
    queue: str
    task: str
    """The task that lends its terms and its sandbox to the run."""
    commit: str | None = field(default=None, name="asked")
    """The commit to check. Without one, it is whatever the target holds by then."""
    skip_commit: str | None = field(default=None, name="unless")
    """A commit that is not worth checking again just yet."""
    failed_commit: str | None = field(default=None, name="red")
    """The commit that failed last."""
    failure: str = ""
    log: str = ""
    failed_at: float = 0
    ran_s: float = 0


class BaselineChecked(Facts, frozen=True, kw_only=True):
    commit: str
    found: Checked | None = None
    """None if nothing was run."""
    landed_by: str = ""
    """The task that the commit's trailer names, if it is one of ours."""


class CheckBaseline(Job[BaselineChecked], frozen=True, kw_only=True):
    """Run `setup` and the repository's own commands of one stage on a commit of the target."""

    patience_s = 2

    environment: CheckEnvironment
    stage: Stage
    commands: tuple[Argv, ...]
    tests: TestsSettings
    flaky_retries: int
    commit: str | None
    skip_commit: str | None

    def preview(self, outside: Outside) -> BaselineChecked:
        """A target that is known to fail is not taken to be mended."""
        return BaselineChecked(commit=self.commit or SIMULATED, found=None if self.skip_commit else Checked())


def own_commands(task: TaskFields, stage: Stage) -> tuple[Argv, ...]:
    """The repository's, after its `setup`. A task's own `verify` is none of them: it may be the very test to mend."""
    terms = terms_of(task)
    if stage == "health_probe":
        return (terms.health_probe,) if terms.health_probe else ()
    return task.repository_checks if stage == "verify" else ()


def baseline_id(task: TaskFields, stage: Stage) -> str:
    """A pass with other files or hosts within reach proves nothing for this task, so those count as its commands do."""
    terms, team = terms_of(task), task.runs_as.settings if task.attempts or task.checks_as else None
    reach = team and [getattr(team, name) for name in ("sandbox", *ACCESS_SETTINGS)]
    run = (str(terms.target), stage, terms.setup, own_commands(task, stage), terms.include_ignored, reach)
    run += (terms.services,) if terms.services else ()
    return f"tip-{digest(repr(run))[:12]}"
