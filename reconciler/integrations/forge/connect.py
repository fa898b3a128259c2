"""Opens the configured forge with the operator's token."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from reconciler.config.settings import ForgeSettings
from reconciler.integrations.forge.client import ForgeError
from reconciler.integrations.forge.gitea import Gitea
from reconciler.integrations.forge.github import GitHub
from reconciler.integrations.forge.seam import Forge
from reconciler.store.context import Context

_ADAPTERS = {"github": GitHub, "gitea": Gitea}
_ALIASES = {"copilot": "copilot-pull-request-reviewer[bot]"}
"""GitHub shows this one reviewer under two logins."""

Trust = Callable[[str], bool]


def connect(context: Context, settings: ForgeSettings, etags: Path | None = None) -> Forge:
    token = context.environment.get(settings.token_env, "").strip()
    if not token:
        advice = "Put it in the environment, or in the file that env_file names"
        raise ForgeError(f"{settings.token_env} is not set. {advice}", 401)
    if not re.fullmatch(r"[!-~]+", token):
        raise ForgeError(f"{settings.token_env} holds more than a token", 401)
    return _ADAPTERS[settings.kind](settings.url, settings.repository, token, etags)


def trust_in(forge: Forge, settings: ForgeSettings) -> Trust:
    """Whose labels and words count. Rights are asked for afresh by each job."""
    if settings.trusted is not None:
        return _one_of(settings.trusted)

    @cache
    def may_write(login: str) -> bool:
        return bool(login) and forge.may_write(login)

    return may_write


def trust_in_bots(settings: ForgeSettings) -> Trust:
    """Whose findings count on a pull request besides. A bot that is trusted there can neither label nor answer."""
    return _one_of(settings.trusted_bots)


def _one_of(logins: tuple[str, ...]) -> Trust:
    def spelled(login: str) -> str:
        return _ALIASES.get(login.casefold(), login.casefold())

    listed = set(map(spelled, logins))
    return lambda login: spelled(login) in listed
