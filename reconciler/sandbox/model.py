"""What a sandbox is made from."""

from reconciler.config.compiled import Argv
from reconciler.config.settings import ServiceSettings, TeamSettings
from reconciler.config.values import Value


class SandboxSpec(Value, frozen=True, kw_only=True):
    """Whose sandbox and variables a command gets, and for which work."""

    team: str
    settings: TeamSettings
    task: str
    attempt: int = 0
    repository: str | None = None
    """The one that the work has a clone of, as reconciler.yaml spells it. None for work in the workspace itself."""
    services: dict[str, ServiceSettings] = {}
    """That repository's. They run beside the agent and beside the checks, and not beside `setup`."""

    @property
    def service_commands(self) -> tuple[Argv, ...]:
        return tuple(argv for service in self.services.values() for argv in (service.command, service.ready))

    @property
    def takes_turns(self) -> bool:
        """Whether its services have this machine's own ports, which only one user can have at a time."""
        return bool(self.services) and self.settings.sandbox != "strict"

    @property
    def variables(self) -> dict[str, str]:
        """The variables that tell a command which task it runs for."""
        return {"RECONCILE_TASK": self.task, "RECONCILE_ATTEMPT": str(self.attempt)}
