"""Whether each cokacdir team can be called, and what its version lacks."""

from collections.abc import Iterator

from reconciler.cli.doctor import Diagnosis
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.integrations.cokacdir.calls import bot_of
from reconciler.integrations.cokacdir.client import HISTORY_SINCE, Bot

_UPGRADE = "upgrade cokacdir to 0.8.1 or later"


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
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
