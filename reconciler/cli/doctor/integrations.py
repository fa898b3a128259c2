"""Whether the other systems that the workspace names can be used."""

from collections.abc import Iterator

from reconciler.cli.doctor import Diagnosis
from reconciler.config.guards.text import count, one_line
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.integrations.cokacdir.calls import bot_of
from reconciler.integrations.cokacdir.client import HISTORY_SINCE, Bot
from reconciler.integrations.legacy_files.model import ReadTimers
from reconciler.integrations.legacy_files.timers import is_overdue, known_timers, running_outside
from reconciler.integrations.temporal.executor import INSTALL_HINT, is_installed
from reconciler.tasks.controllers.budgets import today

_UPGRADE = "upgrade cokacdir to 0.8.1 or later"


def check_cokacdir(reconciler: Reconciler) -> Iterator[Diagnosis]:
    """Whether each cokacdir team can be called, and what its version lacks."""
    settings = reconciler.context.settings
    bots = [name for name, team in settings.teams.items() if team.agent == "cokacdir"]
    for name in bots:
        try:
            yield _check_bot(f"cokacdir {name}", bot_of(reconciler.context, name))
        except Refused as error:
            fix = f"give team {name} its `chat_id`, a `key_file` of mode 600, and `command` if cokacdir is not on PATH"
            yield Diagnosis(f"cokacdir {name}", "error", str(error), fix)
    pickup = settings.pickup
    if pickup.coordinator and pickup.coordinator not in bots:
        detail = f"pickup.coordinator names {pickup.coordinator}, which is not a cokacdir team"
        yield Diagnosis("pickup", "error", detail, "name a team that has `agent: cokacdir`")
    if pickup.driver_enabled and pickup.activation_epoch is None:
        detail = "driver_enabled is on, but with no activation_epoch every result counts as old"
        yield Diagnosis("pickup", "warning", detail, "set pickup.activation_epoch to the time from which we take over")


def _check_bot(name: str, bot: Bot) -> Diagnosis:
    bot.credentials()
    if bot.version is None:
        detail = "`--version` printed no version, so the key goes by --key-file, which needs 0.8.1"
        return Diagnosis(name, "warning", detail, "check the team's `command`")
    version = ".".join(map(str, bot.version))
    if bot.version < HISTORY_SINCE:
        detail = f"cokacdir {version} has no --cron-history, so every report would be quarantined; its key goes in argv"
        return Diagnosis(name, "error", detail, _UPGRADE)
    if bot.key_in_argv:
        detail = f"cokacdir {version} takes the key only in argv, where any user of this machine can read it"
        return Diagnosis(name, "warning", detail, _UPGRADE)
    return Diagnosis(name, "ok", f"cokacdir {version}; the key goes by file. Bots are not sandboxed")


_NAME = "task-timers"
_SHAPE = (
    "task-timers.json should hold a mapping by task id, or a list with `task_id`, alone or under `tasks`. "
    "Each entry needs `team_id` and `status`, and may have `start_time` and `end_time`"
)


def check_task_timers(reconciler: Reconciler) -> Iterator[Diagnosis]:
    """Whether we understand `task-timers.json`, and how its work compares with ours."""
    if not reconciler.context.layout.task_timers.exists():
        return
    world = reconciler.look()
    file = world.query(ReadTimers())
    if file.problem:
        yield Diagnosis(_NAME, "warning", f"task-timers.json {file.problem}", _SHAPE)
    if file.problem and not file.timers:
        return
    running, known, day = running_outside(world), known_timers(world), today(world)
    outside = sum(known.charged.values()) if known.day == day.id else 0
    detail = (
        f"task-timers.json has {count(len(file.timers), 'task')}, {len(running)} running. Of the "
        f"{day.usage.tokens:,} tokens counted today, {outside:,} are an estimate for that work, and "
        f"{day.usage.tokens - outside:,} are from our own tasks"
    )
    yield Diagnosis(_NAME, "ok", detail)
    if overdue := [task_id for task_id, timer in running.items() if is_overdue(world, timer)]:
        detail = f"running for longer than pickup.timer_max_age_minutes: {one_line(', '.join(overdue))}"
        yield Diagnosis(_NAME, "warning", detail, "end these timers, or raise the setting if the work is real")
    if strangers := sorted({timer.team for timer in running.values()} - world.settings.teams.keys()):
        detail = f"running work keeps no team of ours busy, since none is named {one_line(', '.join(strangers))}"
        yield Diagnosis(_NAME, "warning", detail, "if it is one of ours, name it in reconciler.yaml as `team_id` does")


def check_temporal(reconciler: Reconciler) -> Iterator[Diagnosis]:
    """Whether Temporal answers, and whether each queue has workers."""
    settings = reconciler.context.settings
    named = [*(team.task_queue for team in settings.teams.values()), settings.temporal.verify_queue]
    queues = list(dict.fromkeys(filter(None, named)))
    if not queues:
        return
    if not is_installed():
        yield Diagnosis("temporal", "error", "the Temporal library is not installed", INSTALL_HINT)
        return
    from reconciler.integrations.temporal.pollers import workers_by_queue

    address = settings.temporal.address
    try:
        workers = workers_by_queue(reconciler.context, queues)
    except Refused as refusal:
        fix = "start the server (`temporal server start-dev`), or correct `temporal` in reconciler.yaml"
        yield Diagnosis("temporal", "error", str(refusal), fix)
        return
    yield Diagnosis("temporal", "ok", f"connected to {address}, namespace {settings.temporal.namespace}")
    for queue, names in workers.items():
        if names:
            yield Diagnosis(f"queue {queue}", "ok", f"{count(len(names), 'worker')}: {', '.join(names[:5])}")
        else:
            fix = f"reconcile worker --task-queue {queue} --address {address}"
            yield Diagnosis(f"queue {queue}", "error", "no worker serves this Temporal queue", fix)
