"""Puts waivers on the record: whoever set one, the operator hears of it."""

from collections.abc import Mapping

from reconciler.plan.notices import notify
from reconciler.plan.world import World


def announce_waivers(world: World, subject: str, by: str, waivers: Mapping[str, str]) -> None:
    if waivers:
        listed = "; ".join(f"{name} ({reason})" for name, reason in waivers.items())
        notify(world, "warning", subject, f"{by} waived a guard for {subject}: {listed}")
