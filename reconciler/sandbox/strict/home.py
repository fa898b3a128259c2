"""The folder that a strict sandbox has in place of the operator's home.

An agent's lasts as long as its task's record, so that a later attempt can go on with the session. It is given the few
settings without which programs would not work as they do outside: which model a CLI uses, and which index a package
manager asks. Hooks, logins and tokens are never copied.
"""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from reconciler.agents.dialects import gemini
from reconciler.sandbox.cli_settings import only, read_settings, section, to_toml
from reconciler.sandbox.environment import home_of
from reconciler.sandbox.strict.indexes import index_settings
from reconciler.sandbox.strict.vendors import Access, cli_folder, gemini_cloud_login
from reconciler.sandbox.view import make_way

_CERTIFICATE_SETTING = re.compile(r"""^\s*(?:cert|cafile)\s*=\s*["']?([~/].*?)["']?\s*$""", re.MULTILINE)
_CLAUDE_VARIABLE = re.compile(r"(?:ANTHROPIC|CLAUDE_CODE)_\w*MODEL|API_TIMEOUT_MS|CLAUDE_CODE_(?:MAX|DISABLE)_\w+")
_CODEX_SETTINGS = (
    *("model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "model_context_window"),
    *("model_auto_compact_token_limit", "service_tier", "web_search"),
)
_GIT_SETTINGS = r"^(user\.(name|email)|init\.defaultbranch|filter\.lfs\.[a-z]+)$"


def furnish(
    private: Path, environment: Mapping[str, str], own: Access | None = None, provider: Mapping[str, str] = {}
) -> list[Path]:
    """Returns the certificates that those settings name, which must be in sight too.

    `own` is for an agent that is that vendor's CLI, and `provider` has more settings for Codex.
    """
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    indexes = dict(index_settings(environment))
    git = ".config/git/config", _git_settings(environment)
    for name, text in (*indexes.items(), git, *(_cli_settings(own, environment, provider) if own else ())):
        make_way(private, Path(name), folder=None)
        (private / name).parent.mkdir(parents=True, exist_ok=True)
        with open(private / name, "x", encoding="utf-8") as file:
            file.write(text)
    named = _CERTIFICATE_SETTING.findall("\n".join(indexes.values()))
    return [home_of(environment) / name.removeprefix("~/") for name in named]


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
        yield ".claude/settings.json", json.dumps(only(theirs, "model", "effortLevel") | ours)
    elif own.name == "codex":
        kept = only(read_settings(folder / "config.toml"), *_CODEX_SETTINGS)
        for profile in folder.glob("*.config.toml"):
            yield f".codex/{profile.name}", to_toml(only(read_settings(profile), *_CODEX_SETTINGS))
        # With these on, it asks for hosts that have nothing to do with the work.
        quiet = {"check_for_update_on_startup": False, "analytics.enabled": False, "features.plugins": False}
        yield (
            ".codex/config.toml",
            to_toml(kept | quiet) + "".join(f"{name} = {value}\n" for name, value in provider.items()),
        )
    else:
        theirs = read_settings(folder / "settings.json")
        login = section(theirs, "security", "auth").get("selectedType", "oauth-personal")
        usual = "gemini-api-key" if own.headers else "oauth-personal" if own.login else login
        settings = only(theirs, "model") | {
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
