"""What a sandbox is made from."""

from reconciler.config.settings import TeamSettings
from reconciler.config.values import Value


class SandboxSpec(Value, frozen=True, kw_only=True):
    """Whose sandbox and variables a command gets, and for which work."""

    team: str
    settings: TeamSettings
    task: str
    attempt: int = 0
    repository: str | None = None
    """The one that the work has a clone of, as reconciler.yaml spells it. None for work in the workspace itself."""

    @property
    def variables(self) -> dict[str, str]:
        """The variables that tell a command which task it runs for."""
        return {"RECONCILE_TASK": self.task, "RECONCILE_ATTEMPT": str(self.attempt)}
