"""Each channel's secret, which comes from the environment or `env_file` and from nowhere else."""

from reconciler.errors import Refused
from reconciler.model.messaging import SetUp
from reconciler.spec.compiled import digest
from reconciler.workspace.context import Site


def variable(site: Site, channel: str) -> str:
    telegram, apprise = site.settings.notify.telegram, site.settings.notify.apprise
    return (telegram and telegram.token_env if channel == "telegram" else apprise and apprise.urls_env) or ""


def secret(site: Site, channel: str) -> str:
    return site.environment.get(variable(site, channel), "").strip()


def missing_secret(site: Site, channel: str) -> str:
    return f"{variable(site, channel)} is not set. Put it in the environment, or in the file that env_file names"


def setup(site: Site, channel: str) -> str:
    telegram, value = site.settings.notify.telegram, secret(site, channel)
    address = telegram and channel == "telegram" and (telegram.api_url, telegram.chat_id)
    return value and digest(ascii((value, address)))[:12]


def ask_setup(site: Site, question: SetUp) -> str:
    try:
        return setup(site, question.key)
    except Refused:  # The env_file is missing.
        return ""
