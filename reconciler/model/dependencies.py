"""What the outside knows of a task that others depend on, where the ledger does not know it all."""

from reconciler.model.effects import Query
from reconciler.spec.terms import Target
from reconciler.spec.values import Value

REVERTED = "reverted"
"""The ending that pruning remembers of a task that was done and then taken back."""


class Remains(Value, frozen=True, kw_only=True):
    """What is left of a task that has no record."""

    pruned: bool = False
    ending: str | None = None
    """The outcome of a pruned task, or `REVERTED`. Earlier releases remembered none."""
    has_marker: bool = False
    """There is a `.done` with its id, as another program's task leaves one."""


class RemainsOf(Query[Remains], frozen=True, kw_only=True):
    """What is left of the task with this id."""

    default_answer = Remains()


class Landings(Value, frozen=True, kw_only=True):
    """What a target's history says."""

    commits: dict[str, str] = {}
    """The newest commit of each task."""
    reverted: frozenset[str] = frozenset()
    """The commits that a revert takes back, if that revert still stands."""


class LandingsOn(Query[Landings], frozen=True, kw_only=True):
    """What has landed on a target since a time, and what has been reverted there, by us or with `git revert`."""

    default_answer = Landings()

    target: Target
    since: int
