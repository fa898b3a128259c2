"""Where one attempt's files are on the machine that runs it."""

from pathlib import Path

from msgspec import Struct


class AttemptPaths(Struct, frozen=True, kw_only=True):
    workdir: Path
    prompt: Path
    log: Path
    error_log: Path
    result: Path
    heartbeat: Path
    """In the same folder as `result`. The agent may write that folder, so it must hold none of the others."""
    home: Path | None = None
    """What a strict sandbox has for a home folder."""

    @property
    def exchange(self) -> Path:
        return self.result.parent

    @property
    def planned_tasks(self) -> Path:
        return self.exchange / "tasks"

    @property
    def services_marker(self) -> Path:
        """It exists if the attempt has ended before its services were ready."""
        return self.exchange / "services-not-ready"

    @property
    def tool_rules(self) -> Path:
        return self.prompt.with_suffix(".scope.json")

    @property
    def egress_journal(self) -> Path:
        return self.log.with_suffix(".egress")
