"""The folder that a strict sandbox has in place of the operator's home.

An agent's lasts as long as its task's record, so that a later attempt can go on with the session. It is given the few
settings without which programs would not work as they do outside: which model a CLI uses, and which index a package
manager asks. Hooks, logins and tokens are never copied.
"""

import contextlib
import io
import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reconciler.agents.dialects import gemini
from reconciler.files import Unreadable, read_text
from reconciler.sandbox.cli_settings import read_settings, section
from reconciler.sandbox.environment import home_of
from reconciler.sandbox.strict.vendors import Access, cli_folder, gemini_cloud_login
from reconciler.sandbox.view import make_way

_SETTINGS_BYTES_MAX = 1024 * 1024
_NPM_SETTING = re.compile(r"\s*(?:(?:@[\w.-]+:)?registry|strict-ssl|cafile|ignore-scripts)\s*=")
_CERTIFICATE_SETTING = re.compile(r"""^\s*(?:cert|cafile)\s*=\s*["']?([~/].*?)["']?\s*$""", re.MULTILINE)
_CLAUDE_VARIABLE = re.compile(r"(?:ANTHROPIC|CLAUDE_CODE)_\w*MODEL|API_TIMEOUT_MS|CLAUDE_CODE_(?:MAX|DISABLE)_\w+")
_CODEX_SETTINGS = (
    *("model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "model_context_window"),
    *("model_auto_compact_token_limit", "service_tier", "web_search"),
)
_GIT_SETTINGS = r"^(user\.(name|email)|init\.defaultbranch|filter\.lfs\.[a-z]+)$"
_PIP_SETTINGS = ("index-url", "extra-index-url", "trusted-host", "cert")
_GO_SETTINGS = ("GOPROXY=", "GOSUMDB=", "GOPRIVATE=", "GONOSUMDB=")
_CARGO_SETTINGS = ("replace-with", "registry", "index")
_UV_SETTINGS = ("index-url", "extra-index-url", "native-tls", "allow-insecure-host")
_UV_INDEX_SETTINGS = ("name", "url", "default", "explicit")


def furnish(
    private: Path, environment: Mapping[str, str], own: Access | None = None, provider: Mapping[str, str] = {}
) -> list[Path]:
    """Returns the certificates that those settings name, which must be in sight too.

    `own` is for an agent that is that vendor's CLI, and `provider` has more settings for Codex.
    """
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    indexes = dict(_index_settings(environment))
    git = ".config/git/config", _git_settings(environment)
    for name, text in (*indexes.items(), git, *(_cli_settings(own, environment, provider) if own else ())):
        make_way(private, Path(name), folder=None)
        (private / name).parent.mkdir(parents=True, exist_ok=True)
        with open(private / name, "x", encoding="utf-8") as file:
            file.write(text)
    named = _CERTIFICATE_SETTING.findall("\n".join(indexes.values()))
    return [home_of(environment) / name.removeprefix("~/") for name in named]


def _only(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: settings[name] for name in names if name in settings}


def _toml(settings: Mapping[str, Any]) -> str:
    return "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in settings.items())


def _cli_settings(
    own: Access, environment: Mapping[str, str], provider: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    folder = cli_folder(own.name, environment)
    if own.name == "claude":
        theirs = read_settings(folder / "settings.json")
        # Another provider's models are named in these, beside its address and its key.
        variables = {name: value for name, value in section(theirs, "env").items() if _CLAUDE_VARIABLE.fullmatch(name)}
        # Before a fetch it would ask its vendor's host about the domain. Here `hosts` decides, and that is not listed.
        ours = {"env": variables, "skipWebFetchPreflight": True}
        yield ".claude/settings.json", json.dumps(_only(theirs, "model", "effortLevel") | ours)
    elif own.name == "codex":
        kept = _only(read_settings(folder / "config.toml"), *_CODEX_SETTINGS)
        for profile in folder.glob("*.config.toml"):
            yield f".codex/{profile.name}", _toml(_only(read_settings(profile), *_CODEX_SETTINGS))
        # With these on, it asks for hosts that have nothing to do with the work.
        quiet = {"check_for_update_on_startup": False, "analytics.enabled": False, "features.plugins": False}
        yield (
            ".codex/config.toml",
            _toml(kept | quiet) + "".join(f"{name} = {value}\n" for name, value in provider.items()),
        )
    else:
        theirs = read_settings(folder / "settings.json")
        login = section(theirs, "security", "auth").get("selectedType", "oauth-personal")
        usual = "gemini-api-key" if own.headers else "oauth-personal" if own.login else login
        settings = _only(theirs, "model") | {
            "security": {"auth": {"selectedType": gemini_cloud_login(environment) or usual}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        yield ".gemini/settings.json", json.dumps(settings)
        yield f".gemini/{gemini.COMMAND_FILE}", gemini.COMMAND_TEXT


def _git_settings(environment: Mapping[str, str]) -> str:
    """Many test suites make commits in repositories of their own, for which git must know a name."""
    argv = ["git", "config", "-z", "--get-regexp", _GIT_SETTINGS]
    said = subprocess.run(argv, cwd="/", env=environment, capture_output=True).stdout.decode(errors="replace")
    settings = {"user.name": "Sandbox", "user.email": "sandbox@localhost"}
    settings |= {name: value for name, _, value in (entry.partition("\n") for entry in said.split("\0")) if value}
    names = ((name.rpartition("."), json.dumps(value, ensure_ascii=False)) for name, value in settings.items())
    return "".join(f"[{table}]\n{key} = {value}\n" for (table, _, key), value in names)


def _text_of(path: Path) -> str:
    try:
        return read_text(path, _SETTINGS_BYTES_MAX)
    except (FileNotFoundError, Unreadable):
        return ""


def _without_logins(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s\"]*@", "", text)


def _index_settings(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    home = home_of(environment)
    config = Path(environment.get("XDG_CONFIG_HOME") or home / ".config")
    if lines := list(filter(_NPM_SETTING.match, _text_of(home / ".npmrc").splitlines())):
        yield ".npmrc", _without_logins("\n".join(lines) + "\n")

    pip = (Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf"), home / ".pip/pip.conf", config / "pip/pip.conf")
    if texts := [text for file in pip if (text := _text_of(file))]:
        yield ".config/pip/pip.conf", _without_logins(_pip_settings(texts))

    if lines := [line for line in _text_of(config / "go/env").splitlines() if line.startswith(_GO_SETTINGS)]:
        yield ".config/go/env", _without_logins("\n".join(lines) + "\n")

    cargo = read_settings(home / ".cargo/config.toml")
    tables = (
        f"[{kind}.{json.dumps(name)}]\n{_toml(_only(section(cargo, kind, name), *_CARGO_SETTINGS))}"
        for kind in ("source", "registries")
        for name in section(cargo, kind)
    )
    if sources := "".join(tables):
        yield ".cargo/config.toml", _without_logins(sources)

    if uv := read_settings(config / "uv/uv.toml"):
        indexes = "".join(f"[[index]]\n{_toml(_only(index, *_UV_INDEX_SETTINGS))}" for index in uv.get("index", ()))
        yield ".config/uv/uv.toml", _without_logins(_toml(_only(uv, *_UV_SETTINGS)) + indexes)


def _pip_settings(texts: list[str]) -> str:
    import configparser

    theirs, kept, written = configparser.RawConfigParser(strict=False), configparser.RawConfigParser(), io.StringIO()
    for text in texts:
        with contextlib.suppress(configparser.Error):
            theirs.read_string(text)
    for name in theirs.sections():
        kept[name] = {key: value for key, value in theirs[name].items() if key.replace("_", "-") in _PIP_SETTINGS}
    kept.write(written)
    return written.getvalue()
