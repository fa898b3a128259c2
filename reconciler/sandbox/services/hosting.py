"""Builds the command line and the variable with which `host.py` runs in a sandbox."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from reconciler.config.values import replace
from reconciler.sandbox.model import SandboxSpec
from reconciler.sandbox.presets import Listing
from reconciler.sandbox.services import host

_PROGRAM = Path(host.__file__).resolve()


class Hosting(Struct, frozen=True, kw_only=True):
    """How the services of one attempt, or of one run of a check, are hosted."""

    whose: SandboxSpec
    state: Path
    """The workspace's."""
    is_sandboxed: bool
    patience_s: float = float("inf")
    """How long it waits for its turn."""
    marker: Path | None = None
    """An attempt's file, which exists if its agent was never reached."""
    optional: bool = False
    """The command runs even if a service does not start."""

    def inside(self, *words: str) -> list[str]:
        """The command that the sandbox starts."""
        return [os.path.realpath(sys.executable), "-I", "-S", str(_PROGRAM), *words]

    def listed(self, listing: Listing, commands: Sequence[Sequence[str]]) -> Listing:
        """The listing, with what these commands and the services need in order to start."""
        everything = (*listing.commands, *commands, *self.whose.service_commands)
        return replace(listing, readable=(*listing.readable, _PROGRAM), commands=everything)

    def outside(self, confined: Sequence[str]) -> list[str]:
        """The command that starts the sandbox, which first waits for its turn where the network is shared."""
        if not self.whose.takes_turns:
            return list(confined)
        return self.inside("turn", str(self.state / "services.lock"), str(self.patience_s), *confined)

    @property
    def variables(self) -> dict[str, str]:
        plan = {
            "services": self.whose.services,
            # A sandbox's /tmp goes with it. Without one, the next turn removes what a kill has left.
            "folder": None if self.is_sandboxed else str(self.state / "services"),
            "marker": self.marker and str(self.marker),
            "optional": self.optional,
        }
        return {host.PLAN_VARIABLE: msgspec.json.encode(plan).decode()}
