"""The question whether a target fails its own checks, with no change on top.

A `Tip` exists from the first failure that might not be a change's own, until the target passes or nobody waits for it.
There is one for each target, set of commands and what those can reach, so all the tasks that it holds share its runs.
"""

from enum import StrEnum

from reconciler.model.base import Record, initial
from reconciler.model.change_jobs import ChangeJob, Checked
from reconciler.model.effects import SIMULATED, Facts, Outside
from reconciler.model.evidence import Stage
from reconciler.model.machine import StateMachine
from reconciler.model.task import TaskFields, terms_of
from reconciler.spec.compiled import Argv, digest
from reconciler.spec.settings import ACCESS_SETTINGS


class TipState(StrEnum):
    CHECKING = "checking"
    RED = "red"


class Tip(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            TipState.CHECKING: (TipState.RED,),
            TipState.RED: (TipState.CHECKING,),
        }
    )

    state: TipState = initial(TipState.CHECKING)
    stage: Stage
    queue: str
    task: str
    """The task that lends its terms and its sandbox to the run."""
    asked: str | None = None
    """The commit to check. Without one, it is whatever the target holds by then."""
    unless: str | None = None
    """A commit that is not worth checking again just yet."""
    red: str | None = None
    """The commit that failed last."""
    failure: str = ""
    log: str = ""
    failed_at: float = 0
    ran_s: float = 0


class TipChecked(Facts, frozen=True, kw_only=True):
    commit: str
    found: Checked | None = None
    """None if nothing was run."""


class CheckTip(ChangeJob[TipChecked], frozen=True, kw_only=True):
    """Run `setup` and the repository's own commands of one stage on a commit of the target."""

    patience_s = 2

    stage: Stage
    commands: tuple[Argv, ...]
    flaky_retries: int
    commit: str | None
    unless: str | None

    def preview(self, outside: Outside) -> TipChecked:
        """A target that is known to fail is not taken to be mended."""
        return TipChecked(commit=self.commit or SIMULATED, found=None if self.unless else Checked())


def own_commands(task: TaskFields, stage: Stage) -> tuple[Argv, ...]:
    """The repository's, after its `setup`. A task's own `verify` is none of them: it may be the very test to mend."""
    terms = terms_of(task)
    if stage == "health_probe":
        return (terms.health_probe,) if terms.health_probe else ()
    return task.repository_checks if stage == "verify" else ()


def tip_id(task: TaskFields, stage: Stage) -> str:
    """A pass with other files or hosts within reach proves nothing for this task, so those count as its commands do."""
    terms, team = terms_of(task), task.runs_as.settings if task.attempts or task.checks_as else None
    reach = team and [getattr(team, name) for name in ("sandbox", *ACCESS_SETTINGS)]
    run = (str(terms.target), stage, terms.setup, own_commands(task, stage), terms.include_ignored, reach)
    return f"tip-{digest(repr(run))[:12]}"
