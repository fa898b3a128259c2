"""Whether the workspace can be read, is kept moving, and is safe to serve."""

from collections.abc import Iterator
from pathlib import Path

from reconciler.cli.doctor import Diagnosis
from reconciler.cli.doctor.notices import LINK_KINDS
from reconciler.config.catalog import SETTINGS_FILE
from reconciler.config.guards.text import count, duration
from reconciler.config.validate import check_settings
from reconciler.core.workspace import LowDisk, Problem
from reconciler.engine.health import read_health, why_not_ticking
from reconciler.engine.reconciler import Reconciler
from reconciler.people.handlers.approvers import user_name
from reconciler.store.disk import low_disk
from reconciler.tasks.controllers.budgets import unknown_cost
from reconciler.tasks.controllers.outages import stalled
from reconciler.tasks.controllers.teams import resting_reason
from reconciler.tasks.model.queues import pool_of
from reconciler.tasks.model.task import Task, TaskState
from reconciler.web.token import HOW_TO_CHOOSE, chosen_token, token_problem


def check_workspace(reconciler: Reconciler) -> Iterator[Diagnosis]:
    """Whether the ledger and the pipelines can be read, and nothing is stuck."""
    for error in reconciler.spec.settings_errors:
        yield Diagnosis("settings", "error", str(error), "put it right; until then, nothing new starts")
    if not reconciler.spec.settings_errors:
        for warning in check_settings(reconciler.context.layout.root / SETTINGS_FILE)[1]:
            yield Diagnosis("settings", "warning", str(warning))
    if shortage := low_disk(reconciler.context, LowDisk()):
        yield Diagnosis("disk", "error", shortage, "free some space, perhaps with `reconcile gc --older-than 7`")
    files = reconciler.spec.files
    if broken := [file.file for file in files if not file.valid]:
        yield Diagnosis("pipelines", "error", f"cannot be used: {', '.join(broken)}", "`reconcile validate` says why")
    else:
        yield Diagnosis("pipelines", "ok", count(len(files), "valid pipeline"))
    for problem in reconciler.look().records.of(Problem):
        if problem.subject_kind in LINK_KINDS:
            continue
        detail = f"{problem.what} cannot go on: {problem.reason}"
        yield Diagnosis("state", "warning", detail, "remove that cause; every tick tries again")


def check_teams(reconciler: Reconciler) -> Iterator[Diagnosis]:
    """Which teams start nothing now. Only a real attempt finds out that a login has died, and no other check."""
    world = reconciler.look()
    for name in world.settings.teams:
        if reason := stalled(world, name) or unknown_cost(world, name):
            # It may have been put right since, and with no task to try it, nothing would tell us.
            waits = any(name in pool_of(task) for task in world.records.of(Task, TaskState.QUEUED))
            fix = "; ".join(map(str, reason.actions))
            yield Diagnosis(f"team {name}", "error" if waits else "warning", reason.brief, fix)
        elif reason := resting_reason(world, name):
            yield Diagnosis(f"team {name}", "warning", f"{reason.brief}; its tasks go on by themselves")


SYSTEMD_RUNTIME = Path("/run/systemd/system")
LINGERING_USERS = Path("/var/lib/systemd/linger")


def check_ticks(reconciler: Reconciler) -> Iterator[Diagnosis]:
    """Whether anything keeps the workspace moving, now and after a logout."""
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


def check_dashboard(reconciler: Reconciler) -> Iterator[Diagnosis]:
    """The dashboard's token, where a person has chosen it."""
    token = chosen_token(reconciler.context)
    if problem := token_problem(token):
        yield Diagnosis("dashboard", "warning", problem, f"unset it, or {HOW_TO_CHOOSE}")
    elif token:
        yield Diagnosis("dashboard", "ok", "its token is RECONCILE_WEB_TOKEN")
