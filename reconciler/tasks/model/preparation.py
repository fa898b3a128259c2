"""The jobs that make a task's clone and its agent's prompt, with their inputs and their answers.

`controllers/preparation.py` works the inputs out from a task, so that the handlers need not know how tasks move.
"""

from itertools import islice

from reconciler.checks.model.jobs import CheckEnvironment
from reconciler.config.compiled import Argv, Scope
from reconciler.config.guards.globs import GlobIndex
from reconciler.config.values import Value
from reconciler.core.effects import Facts, Job, Outside
from reconciler.merge.model.change import OnBranch
from reconciler.merge.model.work import Work
from reconciler.people.model.dealings import Handover, Reversal
from reconciler.sandbox.model import SandboxSpec
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.brief import Brief
from reconciler.tasks.model.report import Failure

OVERLAPS_NAMED = 3


class ScopeCopy(Value, frozen=True, kw_only=True):
    """What a task's file in `memory/capabilities/` says."""

    task: str
    team: str
    scope: Scope
    pins: dict[str, str]
    captured_at: float
    expires_at: float | None
    is_renewed: bool
    """The task has been retried or edited, so a file that it has from before is out of date."""


class CloneSpec(Value, frozen=True, kw_only=True):
    """What a task's clone is made from, and for whom."""

    work: Work
    environment: CheckEnvironment
    """Its `setup` is empty for a clone that nobody will work in."""
    scope_copy: ScopeCopy | None
    own_verify: tuple[Argv, ...] | None = None
    """The checks that the task itself names."""
    is_for_helper: bool = False
    """It holds the commit that the helper was given, and none of its files are kept."""
    is_made_anew: bool = False
    """The clone of the attempt before does not serve, whatever state it is in."""
    earlier: Work | None = None
    """The work as the attempt before had it. That one may have left files that no check has seen."""
    replaced_team: str | None = None
    """The team that a stronger one takes the work over from."""
    is_for_person: bool = False
    may_skip_setup: bool = False
    """An outside worker needs no sandbox to start. Without one, its prompt says that `setup` was not run."""

    def foreseen_base(self, outside: Outside) -> str:
        return outside.tip(self.work.terms.target, self.work.change.target_sha)


class LocalLaunch(Value, frozen=True, kw_only=True):
    """An attempt that is started on this machine."""

    attempt: AttemptSpec
    sandbox: SandboxSpec


class Prepared(Facts, frozen=True, kw_only=True):
    base: str | None = None
    """The commit that the clone was made from."""
    conflicts: tuple[str, ...] = ()
    saved: OnBranch | None = None
    """Work of an earlier attempt that no check had seen, and that is now on the task's branch."""
    published: str | None = None
    """The commit of its pull request's branch that the clone includes."""
    overlapping: tuple[str, ...] = ()
    """Other tasks that may change the same files."""
    failure: Failure | None = None
    """Why the preparation did not work this time."""
    refusal: str | None = None
    """A guard objects, and trying again would not help."""
    landed: str | None = None
    """The target holds this task's work already, as this commit."""
    kept: str = ""
    """Where the things are that a person had in an earlier clone, in words."""


class Prepare(Job[Prepared], frozen=True, kw_only=True):
    """Make what an attempt needs. A command has no `brief`, and work without a scope has no `clone`."""

    attempt_key: str
    brief: Brief | None
    clone: CloneSpec | None
    launch: LocalLaunch | None
    """None if the attempt runs elsewhere."""
    plans: bool = False
    """Whether it needs a folder to write tasks into."""
    seeks_forgotten_work: bool = False
    """The ledger knows of no work on the task's branch, so any that is there comes from a ledger that was lost."""
    failed_service: str | None = None
    """How a service failed in the attempt before, if this one may be able to mend that."""
    rivals: dict[str, tuple[str, ...]] = {}
    """The globs of the tasks at work whose scope may overlap this one's. Comparing them is too slow for a pass."""

    def overlapping(self) -> tuple[str, ...]:
        """A few of the rivals whose scope does."""
        paths = self.clone.work.scope.paths if self.clone and self.rivals else ()
        return tuple(islice(GlobIndex(self.rivals).overlapping(paths, lambda _: True), OVERLAPS_NAMED))

    def preview(self, outside: Outside) -> Prepared:
        if self.clone is None:
            return Prepared()
        return Prepared(base=self.clone.foreseen_base(outside), overlapping=self.overlapping())


class Gathered(Facts, frozen=True, kw_only=True):
    prepared: Prepared
    setup_failure: str = ""
    reverted_tree: str | None = None
    """A revert's tree: the clone's base with the landed commit undone, and nothing else."""
    beyond_scope: tuple[str, ...] = ()
    """The files that a revert takes back and that its task never had in scope, since a person had added them."""


class Gather(Job[Gathered], frozen=True, kw_only=True):
    """Put the task's work into a clone, with whatever a person has added to it."""

    clone: CloneSpec
    handover: Handover
    reverts: Reversal | None = None

    def preview(self, outside: Outside) -> Gathered:
        return Gathered(prepared=Prepared(base=self.clone.foreseen_base(outside)))
