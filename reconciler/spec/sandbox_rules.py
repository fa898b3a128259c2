"""Warnings about sandbox settings that do less than one would think."""

from collections.abc import Iterator

from reconciler.guards.hosts import loopback_ports
from reconciler.spec.settings import Settings


def sandbox_gaps(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """The team, its key, and the message."""
    for name, team in settings.teams.items():
        for key, given in (("hosts", team.hosts), ("ports", team.ports), ("readable", team.readable)):
            if given and team.sandbox != "strict":
                yield name, key, f"`{key}` has no effect, since team '{name}' does not have `sandbox: strict`"
        if team.sandbox == "strict" and not team.sandbox_is_default and team.agent in ("cokacdir", "external"):
            yield name, "sandbox", f"we do not start a {team.agent} agent, so `strict` holds only setup and the checks"
        if team.resources and team.agent in ("cokacdir", "external"):
            yield name, "resources", f"`resources` cannot hold a {team.agent} agent, which we do not start"
        if not (team.ports or loopback_ports(team.hosts)) and {"localhost", "127.0.0.1"}.intersection(team.hosts):
            yield name, "hosts", "in the sandbox, localhost is the sandbox itself; list this machine's under `ports`"
