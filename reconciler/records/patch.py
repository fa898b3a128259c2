"""A task's change to the repository, on its way to the branch."""

from reconciler.spec.work import Value


class Violation(Value, frozen=True, kw_only=True):
    path: str
    rule: str


class Patch(Value, frozen=True, kw_only=True):
    workdir: str | None = None
    """The private clone, relative to the workspace, while it exists."""
    base: str | None = None
    tree: str | None = None
    """The snapshot of the task's work. Review and approval bind to it."""
    violations: tuple[Violation, ...] = ()
    branch: str | None = None
    commit: str | None = None
    """The commit that landed."""
