"""The variables that other people's programs get from us."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from reconciler.store.context import Context, without_our_secrets

_ALLOWED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TERM", "TMPDIR"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "LC_*"),
    *("CARGO_HOME", "RUSTUP_HOME", "GOROOT", "JAVA_HOME", "PYENV_ROOT", "PIP_CERT", "UV_NATIVE_TLS"),
    "PLAYWRIGHT_BROWSERS_PATH",
)
_REGISTRIES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    *("NPM_CONFIG_REGISTRY", "npm_config_registry", "COREPACK_NPM_REGISTRY", "GOPROXY"),
)
"""Where packages come from. An address that may hold a credential is passed on only if a team's `env` names it."""
_ADDRESS_OF = {
    **dict.fromkeys(("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "ANTHROPIC_BASE_URL"),
    **dict.fromkeys(("OPENAI_API_KEY", "CODEX_API_KEY"), "OPENAI_BASE_URL"),
    **dict.fromkeys(("GEMINI_API_KEY", "GOOGLE_API_KEY"), "GOOGLE_GEMINI_BASE_URL"),
}
"""A key is passed on with its address. Without that, a program would send another provider's key to the vendor."""


def allowed_environment(context: Context, also: Iterable[str] = ()) -> dict[str, str]:
    """The variables that code written by an agent may see, as when it is verified."""
    return only_allowed(without_our_secrets(context), also)


def only_allowed(environment: Mapping[str, str], also: Iterable[str] = ()) -> dict[str, str]:
    """A name that ends in * is a prefix."""
    names = {*_ALLOWED, *_REGISTRIES} - {*indexes_with_logins(environment)} | {*also}
    prefixes = tuple(name[:-1] for name in names if name.endswith("*"))
    allowed = {name for name in environment if name in names or name.startswith(prefixes)}
    allowed |= {_ADDRESS_OF[name] for name in allowed if name in _ADDRESS_OF}
    return {name: value for name, value in environment.items() if name in allowed}


def indexes_with_logins(environment: Mapping[str, str]) -> list[str]:
    """The variables that name a package index by an address which may hold a login."""
    return [name for name in _REGISTRIES if not {"@", "?"}.isdisjoint(environment.get(name, ""))]


def home_of(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())
