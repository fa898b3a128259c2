"""Whether anything keeps the workspace moving, now and after a logout."""

from collections.abc import Iterator
from pathlib import Path

from reconciler.cli.doctor import Diagnosis
from reconciler.engine.health import read_health, why_not_ticking
from reconciler.engine.reconciler import Reconciler
from reconciler.guards.text import duration
from reconciler.workspace.approvers import user_name

SYSTEMD_RUNTIME = Path("/run/systemd/system")
LINGERING_USERS = Path("/var/lib/systemd/linger")


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    health, now = read_health(reconciler.context.layout), reconciler.context.clock.now()
    if trouble := why_not_ticking(health, now):
        fix = "run `reconcile watch`, or set up a timer with `reconcile systemd --write ~/.config/systemd/user`"
        yield Diagnosis("ticks", "warning", trouble, fix)
    elif health:
        yield Diagnosis("ticks", "ok", f"the last tick was {duration(max(0, now - health.last_tick.timestamp()))} ago")
    yield _lingering()


def _lingering() -> Diagnosis:
    user = user_name()
    if not SYSTEMD_RUNTIME.is_dir():
        return Diagnosis("lingering", "ok", "not needed, since systemd is not running here; use `watch` or cron")
    if (LINGERING_USERS / user).exists():
        return Diagnosis("lingering", "ok", f"the units of {user} go on after a logout or a reboot")
    detail = f"the units of {user} stop at logout, and do not start at boot"
    return Diagnosis("lingering", "warning", detail, f"loginctl enable-linger {user}")
