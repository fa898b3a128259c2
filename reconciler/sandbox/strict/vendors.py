"""Where each vendor's key is kept and where its API is, and the swapping of keys for a stand-in.

An agent of any kind gets a gateway for each vendor whose key it would have been given. A vendor's own CLI may also
have its key or its address in its settings, which it cannot see in the sandbox, so those are read for it here.
"""

import contextlib
import io
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

from msgspec import Struct

from reconciler.agents.dialects import dialect_of
from reconciler.agents.dialects.codex_provider import Provider, find_provider, find_route
from reconciler.errors import Refused
from reconciler.files import Unreadable, read_text
from reconciler.sandbox.cli_settings import SETTINGS_BYTES_MAX, read_settings, section
from reconciler.sandbox.egress.login import read_token

STAND_IN = "stand-in-for-the-key"
_SECRET_CHARACTERS_MIN = 8
_CLOUD_SWITCHES = {
    "claude": ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    "gemini": ("GOOGLE_GENAI_USE_VERTEXAI",),
}
_CLOUD_LOGINS = ("vertex-ai", "compute-default-credentials", "cloud-shell")
_VERTEX_VARIABLE, _VERTEX_URL = "GOOGLE_VERTEX_BASE_URL", "https://aiplatform.googleapis.com"
_GEMINI_SETTING = re.compile(r"GEMINI_MODEL|GOOGLE_(?:CLOUD_(?:PROJECT|LOCATION)|GENAI_\w+|VERTEX_BASE_URL)")
_CODE_ASSIST_VARIABLE = "CODE_ASSIST_ENDPOINT"
_PERSONAL_PLANS = ("", "free", "go", "plus", "pro", "prolite")
_BEARER = "authorization"
_VENDORS_SECRET = re.compile(r"(?:ANTHROPIC|OPENAI|CODEX|GEMINI)_\w*(?:KEY|TOKEN|SECRET|HEADERS)")


class Vendor(Struct, frozen=True, kw_only=True):
    keys: dict[str, str]
    """Each variable that may hold a key, with the header that carries it. The first that is set is used."""
    url_variable: str
    url: str
    version: str = ""
    """What some clients put after `url`, and others expect to find in it."""
    login_url: str = ""
    """Where a subscription login is used, if not at `url`."""
    login_hosts: tuple[str, ...] = ()
    """What the CLI must reach where it holds the login itself."""


VENDORS = {
    "claude": Vendor(
        keys={"ANTHROPIC_AUTH_TOKEN": _BEARER, "ANTHROPIC_API_KEY": "x-api-key", "CLAUDE_CODE_OAUTH_TOKEN": _BEARER},
        url_variable="ANTHROPIC_BASE_URL",
        url="https://api.anthropic.com",
        version="/v1",
    ),
    "codex": Vendor(
        keys={"CODEX_API_KEY": _BEARER, "OPENAI_API_KEY": _BEARER},
        url_variable="OPENAI_BASE_URL",
        url="https://api.openai.com/v1",
        login_url="https://chatgpt.com/backend-api/codex",
        login_hosts=("chatgpt.com", "auth.openai.com"),
    ),
    "gemini": Vendor(
        keys={"GEMINI_API_KEY": "x-goog-api-key", "GOOGLE_API_KEY": "x-goog-api-key"},
        url_variable="GOOGLE_GEMINI_BASE_URL",
        url="https://generativelanguage.googleapis.com",
        login_url="https://cloudcode-pa.googleapis.com",
    ),
}
"""By the name of the vendor's CLI."""


class Access(Struct, frozen=True, kw_only=True):
    """How an agent reaches one vendor."""

    name: str
    upstream: str | None = None
    """The address behind its gateway, if it has one."""
    headers: dict[str, str] = {}
    """They hold the key. Without them, the gateway passes on whatever login the agent has."""
    key: str = ""
    stand_ins: tuple[str, ...] = ()
    """The variables in which the agent looks for the key."""
    login: Path | None = None
    """A subscription's file."""
    keeps_login: bool = False
    """Whether the gateway holds that login. Otherwise the CLI is given the file, to read and renew."""
    provider: Provider = Provider()
    """The rest of what Codex's settings say of its provider."""
    url_variable: str = ""
    """Where the agent looks for the address, if not in the vendor's usual variable."""


def cli_folder(agent: str, environment: Mapping[str, str]) -> Path:
    return cast(Path, dialect_of(agent).home(environment))


def cli_of(agent: str, command: Sequence[str]) -> str:
    """The vendor's CLI that it is, or that an ACP agent is built on. It is empty for any other agent."""
    folder = dialect_of(agent, command).home({"HOME": "/"})
    return folder.name.removeprefix(".") if folder else ""


def find_access(
    agent: str, args: Sequence[str], allowed: Mapping[str, str], environment: Mapping[str, str]
) -> Iterator[Access]:
    """`allowed` is the part of the operator's `environment` that the agent would get in any other sandbox."""
    for name, vendor in VENDORS.items():
        known = {key: allowed[key] for key in (*vendor.keys, "ANTHROPIC_CUSTOM_HEADERS") if allowed.get(key)}
        known[vendor.url_variable] = environment.get(vendor.url_variable, "")
        login, provider, url_variable = None, Provider(), ""
        if name == agent:
            known = _with_own_settings(name, args, known, environment)
            login = path if (path := cli_folder(name, environment) / dialect_of(name).login_file).is_file() else None
        if name == agent == "codex":
            provider = find_provider(cli_folder(name, environment), args, environment)
            login = login if find_route(cli_folder(name, environment), args, allowed, environment).uses_login else None
        if name == agent == "gemini" and gemini_cloud_login(environment):
            # Only Vertex's own key can be held outside. Neither it nor the Gemini API's may go to the other's host.
            url_variable, login = _VERTEX_VARIABLE, None
            key = known.get("GOOGLE_API_KEY", "") if gemini_cloud_login(environment) == "vertex-ai" else ""
            url = key and (gemini_variables(environment).get(url_variable) or _VERTEX_URL)
            known = {"GOOGLE_API_KEY": key, vendor.url_variable: url}
        access = partial(Access, name=name, provider=provider, url_variable=url_variable)
        keys, url = [key for key in vendor.keys if known.get(key, "").strip()], known[vendor.url_variable].strip()
        if keys:
            header, key = vendor.keys[keys[0]], known[keys[0]].strip()
            headers = _custom_headers(known) if name == "claude" else {}
            headers[header] = f"Bearer {key}" if header == _BEARER else key
            if not all(text.isascii() and text.isprintable() for text in (*headers, *headers.values())):
                raise Refused(f"{keys[0]} holds a line break or another character that no key has")
            yield access(upstream=_checked(url or vendor.url, vendor), headers=headers, key=key, stand_ins=(*keys,))
        elif login and _can_stay_outside(name, login):
            if name == "claude":
                provider = Provider(headers=_custom_headers(known))
            if name == "gemini":
                url_variable, url = _CODE_ASSIST_VARIABLE, environment.get(_CODE_ASSIST_VARIABLE, "")
            upstream = _checked(url or vendor.login_url or vendor.url, vendor)
            yield access(upstream=upstream, login=login, keeps_login=True, provider=provider, url_variable=url_variable)
        elif name == agent or (url and vendor.url_variable in allowed):
            yield access(upstream=_checked(url, vendor) if url else None, login=login)


def _can_stay_outside(cli: str, login: Path) -> bool:
    """An organisation's ChatGPT workspace may be bound to a region. Codex finds that out only if it has the login."""
    token = read_token(cli, login) if cli == "codex" else None
    return token is None or token.plan in _PERSONAL_PLANS


def login_variables(cli: str, login: Path) -> dict[str, str]:
    """The variables with which a CLI works on a stand-in, while the gateway holds its login."""
    if cli == "codex":
        return {"CODEX_API_KEY": STAND_IN}
    if cli == "gemini":
        return {"GOOGLE_GENAI_USE_GCA": "true", "GOOGLE_CLOUD_ACCESS_TOKEN": STAND_IN}
    # Claude Code chooses its models by the plan.
    token = read_token(cli, login)
    plan = {"SUBSCRIPTION_TYPE": token.plan, "RATE_LIMIT_TIER": token.tier} if token else {}
    return {f"CLAUDE_CODE_{name}": value for name, value in {**plan, "OAUTH_TOKEN": STAND_IN}.items() if value}


def gemini_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Those that are Gemini CLI's settings and no secret, whether the operator sets them or its `.env` does."""
    variables = {**_saved_variables("gemini", cli_folder("gemini", environment)), **environment}
    return {name: value for name, value in variables.items() if _GEMINI_SETTING.fullmatch(name)}


def gemini_cloud_login(environment: Mapping[str, str]) -> str | None:
    """Gemini CLI's name for its login, if that is Google Cloud's. Its settings outrank the variable."""
    settings = read_settings(cli_folder("gemini", environment) / "settings.json")
    by_variable = "vertex-ai" if gemini_variables(environment).get("GOOGLE_GENAI_USE_VERTEXAI") == "true" else None
    chosen = section(settings, "security", "auth").get("selectedType") or by_variable
    return chosen if chosen in _CLOUD_LOGINS else None


def host_of(access: Access) -> str:
    return urlsplit(access.upstream or "").netloc.rpartition("@")[2]


def unsupported_login(cli: str, environment: Mapping[str, str]) -> str | None:
    """How a CLI logs in, if it is in a way that needs files or hosts that we do not know."""
    if cli not in _CLOUD_SWITCHES:
        return None
    folder = cli_folder(cli, environment)
    settings, variables = read_settings(folder / "settings.json"), {**environment, **_saved_variables(cli, folder)}
    if cli == "gemini" and variables.get("GOOGLE_API_KEY") and gemini_cloud_login(environment) == "vertex-ai":
        return None
    for name in _CLOUD_SWITCHES[cli]:
        if variables.get(name, "").lower() not in ("", "0", "false"):
            return f"{name} makes it log in to a cloud provider"
    if section(settings, "security", "auth").get("selectedType") in _CLOUD_LOGINS:
        return "its settings.json makes it log in to a cloud provider"
    has_key = any(map(variables.get, VENDORS[cli].keys))
    return "it gets its key from apiKeyHelper" if settings.get("apiKeyHelper") and not has_key else None


def _saved_variables(cli: str, folder: Path) -> dict[str, str]:
    """The variables that Claude Code or Gemini CLI takes from a file in its folder."""
    if cli == "claude":
        return {key: str(value) for key, value in section(read_settings(folder / "settings.json"), "env").items()}
    with contextlib.suppress(FileNotFoundError, Unreadable):
        text = read_text(folder / ".env", SETTINGS_BYTES_MAX)
        from dotenv import dotenv_values

        return {key: value for key, value in dotenv_values(stream=io.StringIO(text)).items() if value}
    return {}


def _checked(url: str, vendor: Vendor) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and parts.path.isascii():
            return url
    raise Refused(f"{vendor.url_variable} must be an address such as {vendor.url}")


def _custom_headers(known: Mapping[str, str]) -> dict[str, str]:
    """A company's own gateway often takes its key in one of these."""
    lines = (line.partition(":") for line in known.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


def _with_own_settings(
    name: str, args: Sequence[str], known: dict[str, str], environment: Mapping[str, str]
) -> dict[str, str]:
    """In the order in which the CLI itself would take them."""
    folder = cli_folder(name, environment)
    if name == "claude":
        known |= _saved_variables(name, folder)
        if known.keys().isdisjoint(VENDORS[name].keys) and not (folder / dialect_of(name).login_file).exists():
            # Logging in with a Console account leaves an API key here.
            state = (folder if environment.get("CLAUDE_CONFIG_DIR") else folder.parent) / ".claude.json"
            known["ANTHROPIC_API_KEY"] = str(read_settings(state).get("primaryApiKey") or "")
        return known
    if name == "gemini":
        return known | {key: value for key, value in _saved_variables(name, folder).items() if not known.get(key)}
    route = find_route(folder, args, known, environment)
    return {"OPENAI_BASE_URL": route.url, "CODEX_API_KEY": route.key}


def without_keys(env: Mapping[str, str], accesses: Collection[Access]) -> dict[str, str]:
    """A key is left out under whatever name it has, and so is the address that came with it."""
    values = {access.key for access in accesses}
    names = {name for vendor in VENDORS.values() for name in vendor.keys}
    values |= {env[name].strip() for name in names & env.keys()}
    names |= {vendor.url_variable for vendor in VENDORS.values() if vendor.keys.keys() & env.keys()}
    secrets = [value for value in values if len(value) >= _SECRET_CHARACTERS_MIN]
    return {
        name: value
        for name, value in env.items()
        if not (name in names or _VENDORS_SECRET.fullmatch(name) or any(secret in value for secret in secrets))
    }


def codex_provider(env: Mapping[str, str], access: Access) -> dict[str, str]:
    """Settings, with their values in TOML. Its built-in provider would try a WebSocket, which we could not count."""
    has_stand_in = access.headers or access.keeps_login
    login = 'env_key="CODEX_API_KEY"' if has_stand_in else f"requires_openai_auth={json.dumps(bool(access.login))}"
    settings = {"name": "gateway", **access.provider.settings, "base_url": env["OPENAI_BASE_URL"]}
    fields = "".join(f"{name}={json.dumps(value)}," for name, value in settings.items())
    return {"model_provider": '"gateway"', "model_providers.gateway": f'{{wire_api="responses",{fields}{login}}}'}
