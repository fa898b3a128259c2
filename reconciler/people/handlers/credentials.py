"""Each channel's secret, which comes from the environment or `env_file` and from nowhere else."""

import contextlib
import hashlib

from reconciler.config.compiled import digest
from reconciler.errors import Refused
from reconciler.files import read_key
from reconciler.people.model.messaging import SetUp
from reconciler.store.context import Context


def variable(context: Context, channel: str) -> str:
    telegram, apprise = context.settings.notify.telegram, context.settings.notify.apprise
    return (telegram and telegram.token_env if channel == "telegram" else apprise and apprise.urls_env) or ""


def secret(context: Context, channel: str) -> str:
    return context.environment.get(variable(context, channel), "").strip()


def missing_secret(context: Context, channel: str) -> str:
    return f"{variable(context, channel)} is not set. Put it in the environment, or in the file that env_file names"


def team_sharing_the_bot(context: Context) -> str | None:
    """A cokacdir team whose bot has our token. Our first poll would stop that bot, and no error would tell us."""
    key = hashlib.sha256(secret(context, "telegram").encode(errors="replace")).hexdigest()[:16]
    for name, team in context.settings.teams.items():
        with contextlib.suppress(Refused):
            if team.key_file and read_key(context.layout.resolve(team.key_file)) == key:
                return name
    return None


def setup(context: Context, channel: str) -> str:
    telegram, value = context.settings.notify.telegram, secret(context, channel)
    address = telegram and channel == "telegram" and (telegram.api_url, telegram.chat_id)
    return value and digest(ascii((value, address)))[:12]


def ask_setup(context: Context, query: SetUp) -> str:
    try:
        return setup(context, query.key)
    except Refused:  # The env_file is missing.
        return ""
