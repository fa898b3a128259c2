"""Decides which address Codex asks, and with which key, in every kind of sandbox.

Codex reads neither OPENAI_BASE_URL nor, for its built-in provider, OPENAI_API_KEY. We read them for it. Other programs
take the two as a pair, so a key that is set beside another provider's address must never reach OpenAI, and a ChatGPT
login must not reach that address.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec import Struct

from reconciler.sandbox.cli_settings import from_toml, read_settings, section

KEYS: tuple[str, ...] = ("CODEX_API_KEY", "OPENAI_API_KEY")
_PROVIDER = "from_environment"
_OPENAI = re.compile(r"$|https://(?:[\w.-]+\.)?(?:openai|chatgpt)\.com(?:[:/]|$)", re.IGNORECASE)
"""With no address, Codex asks OpenAI."""
_AZURE = re.compile(r"\.azure\.|azure-api\.|azurefd\.", re.IGNORECASE)
_PATIENCE = ("request_max_retries", "stream_max_retries", "stream_idle_timeout_ms")


class Route(Struct, frozen=True, kw_only=True):
    url: str
    """Empty for OpenAI's usual one."""
    key: str
    """Empty for a ChatGPT login, or where there is none."""
    uses_login: bool = False
    """Whether Codex would send a ChatGPT login there."""
    variables: dict[str, str] = {}
    """What Codex must be given to take this route, where no gateway stands in between."""
    settings: dict[str, Any] = {}
    """Likewise, as in its config.toml."""


class Provider(Struct, frozen=True, kw_only=True):
    """What Codex would send its provider besides the key, and how it would treat it."""

    headers: dict[str, str] = {}
    query: dict[str, str] = {}
    """These two may hold secrets."""
    settings: dict[str, str | int] = {}


def find_provider(folder: Path, args: Sequence[str], operator: Mapping[str, str]) -> Provider:
    settings = _settings(folder, args)
    name = settings.get("model_provider", "openai")

    def table(prefix: str) -> dict[str, str]:
        prefix = f"model_providers.{name}.{prefix}"
        return {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}

    own, variables = table(""), table("env_http_headers.")
    kept: dict[str, str | int] = {key: int(own[key]) for key in _PATIENCE if own.get(key, "").isdecimal()}
    if name != "openai":
        # Codex knows Azure by its name or its address, and in the sandbox it has only the name to go by.
        kept["name"] = "azure" if _AZURE.search(own.get("base_url", "")) else own.get("name", name)
    elif "openai_base_url" in settings or _OPENAI.match(operator.get("OPENAI_BASE_URL", "").strip()):
        kept["name"] = "OpenAI"  # By this name Codex offers its web tool, and has the provider compact a session.
        variables = {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"}
    headers = table("http_headers.") | {key: operator[each] for key, each in variables.items() if operator.get(each)}
    headers = {key.lower(): value.strip() for key, value in headers.items() if value.strip().isprintable()}
    return Provider(headers=headers, query=table("query_params."), settings=kept)


def find_route(folder: Path, args: Sequence[str], env: Mapping[str, str], operator: Mapping[str, str]) -> Route:
    """An address in Codex's own settings comes first. A provider's own key is looked for among `operator`."""
    settings, login = _settings(folder, args), read_settings(folder / "auth.json")
    name = settings.get("model_provider", "openai")
    provider = f"model_providers.{name}"
    configured = settings.get(f"{provider}.base_url") or (
        settings.get("openai_base_url", "") if name == "openai" else ""
    )
    address = env.get("OPENAI_BASE_URL", "").strip()
    variable = next((each for each in KEYS if env.get(each, "").strip()), None)
    saved = "" if login.get("tokens") else str(login.get("OPENAI_API_KEY") or "")
    is_for_another = not _OPENAI.match(address)
    if is_for_another and name == "openai" and not configured and (variable or not login.get("tokens")):
        key = env[variable] if variable else saved
        return Route(url=address, key=key, settings=_provider_at(address, variable, is_saved=bool(saved)))
    withheld = dict.fromkeys(KEYS, "") if is_for_another and _OPENAI.match(configured) else {}
    env, operator = {**env, **withheld}, {**operator, **withheld}
    if f"{provider}.base_url" in settings:
        # The vendor's key is not for another provider, unless that one names it.
        own = operator.get(settings.get(f"{provider}.env_key", ""))
        own = own or settings.get(f"{provider}.experimental_bearer_token")
        if own or settings.get(f"{provider}.requires_openai_auth") != "True":
            return Route(url=configured, key=own or "", variables=withheld)
    # A login comes before OPENAI_API_KEY, and after CODEX_API_KEY.
    given = env.get("CODEX_API_KEY", "").strip() or ("" if login else env.get("OPENAI_API_KEY", "").strip())
    url = configured or (address if (given or saved) and not is_for_another else "")
    takes_login = name == "openai" or settings.get(f"{provider}.requires_openai_auth") == "True"
    return Route(
        url=url,
        key=given or saved,
        uses_login=bool(login.get("tokens")) and not given and takes_login,
        variables=withheld | ({"CODEX_API_KEY": given} if given else {}),
        settings={"openai_base_url": url} if url != configured else {},
    )


def _provider_at(address: str, variable: str | None, *, is_saved: bool) -> dict[str, Any]:
    """The built-in provider would prefer a saved login to the key, and try a WebSocket that few others have."""
    login = {"env_key": variable} if variable else {"requires_openai_auth": is_saved}
    provider = {"name": _PROVIDER, "base_url": address, **login}
    # The address is also for whatever goes back to the built-in provider.
    return {"model_provider": _PROVIDER, "model_providers": {_PROVIDER: provider}, "openai_base_url": address}


def as_arguments(settings: Mapping[str, Any]) -> list[str]:
    """Codex's options for these settings. JSON's strings and truth values are TOML's too."""
    return [word for name, value in _flattened(settings) for word in ("-c", f"{name}={json.dumps(value)}")]


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        inner = section(table, name)
        yield from _flattened(inner, f"{prefix}{name}.") if inner else [(prefix + name, value)]


def _settings(folder: Path, args: Sequence[str]) -> dict[str, str]:
    """Those of config.toml, a profile and the arguments, by dotted names, as its `-c` takes them."""
    words = [part for word in args for part in (word.split("=", 1) if word.startswith("--") else [word])]
    profiles = (f"{name}.config.toml" for flag, name in pairwise(words) if flag in ("-p", "--profile"))
    files = () if "--ignore-user-config" in words else ("config.toml", *profiles)
    settings = dict(pair for file in files for pair in _flattened(read_settings(folder / file)))
    settings |= {"model_provider": "oss"} if "--oss" in words else {}
    for flag, text in pairwise(words):
        if flag in ("-c", "--config"):
            try:
                settings |= _flattened(from_toml(text))
            except ValueError:
                name, _, value = text.partition("=")
                settings[name] = value
    return {name: str(value) for name, value in settings.items()}
