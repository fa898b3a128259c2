"""A task's change to the repository, on its way to the branch."""

import msgspec

from reconciler.guards.text import count
from reconciler.spec.compiled import Scope, Value, digest


class Violation(Value, frozen=True, kw_only=True):
    path: str
    rule: str
    """paths, forbidden_paths, symlink, secret, submodule, nested_repository, workspace_state or pins."""


class Diffstat(Value, frozen=True, kw_only=True):
    files: int = 0
    added: int = 0
    removed: int = 0
    deleted_files: int = 0
    binary_files: int = 0
    paths: tuple[str, ...] = ()
    """The first few."""

    def __str__(self) -> str:
        deleted = f", {self.deleted_files:,} deleted" if self.deleted_files else ""
        return f"{count(self.files, 'file')} (+{self.added:,} -{self.removed:,}{deleted})"


class Blocker(Value, frozen=True, kw_only=True):
    """Something outside keeps the change from moving on, such as a person's edits or a remote that is down."""

    text: str
    files: dict[str, str] = {}
    """Paths with their signatures. It is worth trying again when one of them changes."""
    tries: int = 1


class Patch(Value, frozen=True, kw_only=True):
    workdir: str | None = None
    """The private clone, relative to the workspace, while it exists."""
    base: str | None = None
    """The commit that the clone began from."""
    conflicts: tuple[str, ...] = ()
    """Files in which the clone began with conflict markers."""

    tree: str | None = None
    """The snapshot of the task's work. Review and approval bind to it."""
    work: str | None = None
    """The latest snapshot as a commit, whose parent is the base that it was made on."""
    branch: str | None = None
    """The branch that holds the work: the task's own, or the target once it has landed."""

    tip: str | None = None
    candidate: str | None = None
    """The work merged onto `tip`: the commit that is checked, and that lands."""
    violations: tuple[Violation, ...] = ()
    diffstat: Diffstat | None = None
    rule: str = ""
    """The rule that decided whether a person is asked."""
    asks: bool = False
    checks: tuple[str, ...] = ()
    """What the change has passed, in words."""
    verified: str | None = None
    """The commit that passed `verify`."""

    reviews: int = 0
    """The number in the id of its latest review."""
    rejections: int = 0
    reviewed: str | None = None
    """The tree that a reviewer accepted."""
    approved: str | None = None
    """The tree that `approver` approved."""
    approver: str | None = None

    obstacle: Blocker | None = None
    interruptions: int = 0
    """How many of its jobs were killed since it was last checked, verified or landed."""
    published: str | None = None
    """The commit that was pushed for a pull request."""
    proposed: bool = False
    """`pr_command` has been run."""
    looks: int = 0
    looked_at: float | None = None
    """When the target was last searched for the pull request's work; None while that is going on."""

    commit: str | None = None
    """The commit that landed. Under merge_policy none, the one that was left on the branch."""
    in_doubt: bool = False
    """A landing broke off, and nobody has looked at the branch since."""
    unhealthy: str | None = None
    """How the health probe failed."""
    revert: str | None = None
    failed_shelvings: int = 0
    earlier: tuple[str, ...] = ()
    """What it landed and reverted before it was retried."""

    def reopened(self) -> "Patch":
        """The work and what the guard found stay. Whatever was granted to it must be earned again."""
        return Patch(
            workdir=self.workdir,
            base=self.base,
            conflicts=self.conflicts,
            tree=self.tree,
            work=self.work,
            branch=self.branch if self.commit is None else None,
            violations=self.violations,
            reviews=self.reviews,
            published=self.published,
            proposed=self.proposed,
            earlier=(*self.earlier, *filter(None, (self.commit, self.revert))),
        )


def branch_of(task_id: str) -> str:
    # An id may end in a way that git keeps for itself.
    return f"reconcile/{task_id}{'_' if task_id.endswith(('.', '.lock')) else ''}"


def scope_hash(scope: Scope | None) -> str:
    return digest(msgspec.json.encode(scope, order="sorted").decode())
