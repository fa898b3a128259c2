"""Any agent that speaks the Agent Client Protocol. The process that we start is our own client, `acp_client`."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from msgspec import Struct

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.dialects import Dialect, dialect_of
from reconciler.agents.dialects.acp_stream import EVENTS, AcpStream, Event, Update
from reconciler.agents.narration import call, events, note, output
from reconciler.agents.stream import Stream
from reconciler.sandbox.environment import home_of
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.session import Session

_CLIENT = "import sys; sys.path.append(sys.argv[1]); from reconciler.acp_client import main; main(sys.argv[2:])"
_XDG_DEFAULTS = {"XDG_CONFIG_HOME": ".config", "XDG_CACHE_HOME": ".cache", "XDG_DATA_HOME": ".local/share"}


class _Program(Struct, frozen=True, kw_only=True):
    """What a known program needs in the sandbox. Any other gets it from its team's `env` and `writable`."""

    engine: str = "command"
    """The native dialect whose variables and home it shares."""
    variables: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    """Below the home, or below the folder that an XDG variable names."""
    settings: tuple[str, ...] = ()
    login_file: str = ""
    mode: str | None = None
    """The session's mode in which it asks us, and does not decide by itself."""
    sandboxed_mode: str | None = None
    """The mode that turns its own sandbox off, which cannot be set up inside ours."""
    fixed_variables: dict[str, str] = {}


_PROGRAMS = {
    "opencode": _Program(
        variables=("OPENCODE_*",),
        folders=(
            "XDG_DATA_HOME/opencode",
            "XDG_CACHE_HOME/opencode",
            "XDG_CONFIG_HOME/opencode",
            ".local/state/opencode",
        ),
        settings=tuple(
            f"XDG_CONFIG_HOME/opencode/{name}"
            for name in ("opencode.json", "opencode.jsonc", "AGENTS.md", "agents", "commands", "plugins", "tools")
        ),
    ),
    "copilot": _Program(
        variables=("COPILOT_*",),
        folders=(".copilot", "XDG_CACHE_HOME/copilot"),
        settings=(".copilot/settings.json", ".copilot/mcp-config.json", ".copilot/hooks", ".copilot/agents"),
    ),
    "qwen": _Program(
        variables=("QWEN_*",),
        folders=(".qwen",),
        settings=(".qwen/settings.json", ".qwen/QWEN.md"),
        login_file="oauth_creds.json",
    ),
    "gemini": _Program(engine="gemini"),
    # After its turn it would ask the model what the user might say next, which costs tokens and serves nobody.
    "claude-agent-acp": _Program(
        engine="claude", mode="default", fixed_variables={"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false"}
    ),
    "codex-acp": _Program(engine="codex", sandboxed_mode="agent-full-access"),
}
_PACKAGES = {"opencode-ai": "opencode", "qwen-code": "qwen", "gemini-cli": "gemini"}


def _program_in(command: Sequence[str]) -> _Program:
    """The agent that a command starts. It may stand behind a runner, as in `npx opencode-ai@1 acp`."""
    names = (os.path.basename(word).partition("@")[0] for word in command)
    return next(filter(None, (_PROGRAMS.get(_PACKAGES.get(name, name)) for name in names)), _Program())


def _located(name: str, env: Mapping[str, str]) -> Path:
    first, _, rest = name.partition("/")
    if first in _XDG_DEFAULTS:
        return Path(env.get(first) or home_of(env) / _XDG_DEFAULTS[first]) / rest
    return home_of(env) / name


def _client(spec: AttemptSpec, *options: str) -> list[str]:
    python = [sys.executable, "-I", "-X", "utf8", "-c", _CLIENT, str(Path(__file__).parents[3])]
    return [*python, *options, "--", *spec.command, *spec.args]


class Acp(Dialect):
    warned_before_stop = True

    def __init__(self, command: Sequence[str]) -> None:
        self._program = _program_in(command)
        self._engine = dialect_of(self._program.engine)
        self.variables = (*self._program.variables, *self._engine.variables)
        self.sessions_folder = self._engine.sessions_folder
        self.login_file = self._program.login_file or self._engine.login_file

    def argv(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str], *, sandboxed: bool) -> list[str]:
        options = {
            "resume": spec.resumes and spec.resumes.id,
            "mode": (sandboxed and self._program.sandboxed_mode) or self._program.mode,
            "model": spec.model,
        }
        return _client(spec, *(f"--{name}={value}" for name, value in options.items() if value))

    def trial(self, spec: AttemptSpec) -> list[str]:
        return _client(spec, "--greet")

    def environment(self, spec: AttemptSpec, env: Mapping[str, str]) -> dict[str, str]:
        return self._engine.environment(spec, env) | self._program.fixed_variables

    def framed(self, prompt: str) -> str:
        """In the protocol, a prompt that begins with a slash is a command."""
        return f"## Task\n\n{prompt}" if prompt.lstrip().startswith("/") else prompt

    def home(self, env: Mapping[str, str]) -> Path | None:
        return self._engine.home(env)

    def state_folders(self, env: Mapping[str, str]) -> Iterable[Path]:
        return [*self._engine.state_folders(env), *(_located(name, env) for name in self._program.folders)]

    def settings(self, paths: AttemptPaths, env: Mapping[str, str]) -> Iterable[Path]:
        return [*self._engine.settings(paths, env), *(_located(name, env) for name in self._program.settings)]

    def stream(self, log: Path, exchange: Path | None = None, resumes: Session | None = None) -> Stream:
        return AcpStream(log, resumes)

    def narrate(self, lines: Iterable[str]) -> Iterator[str]:
        mid_line, calls = False, _Calls()
        for event in events(EVENTS, lines):
            speaking = not isinstance(event, str) and bool(event.update and event.update.said)
            if text := event if isinstance(event, str) else _narrate_event(event, calls):
                yield f"\n{text}" if mid_line and not speaking else text
                mid_line = not text.endswith("\n")


class _Calls:
    """Some agents announce a call by its tool's name and kind, and say the rest later."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        self._shown: set[str] = set()

    def narrate(self, update: Update) -> str:
        """Once, when its subject is known."""
        name = update.tool_call_id
        kind = self._kinds[name] = update.kind or self._kinds.get(name, "tool")
        arguments = update.raw_input
        subject = cast(dict[str, Any], arguments).get("command") if isinstance(arguments, dict) else None
        only_named = not subject and update.status == "pending" and (update.title or "").isalpha()
        if name in self._shown or only_named or not (name and (subject or update.title)):
            return ""
        self._shown.add(name)
        return call(kind, subject or update.title)


def _narrate_event(event: Event, calls: _Calls) -> str:
    if update := event.update:
        ended = (
            output(update.text, failed=update.status == "failed") if update.status in ("completed", "failed") else ""
        )
        return update.said + calls.narrate(update) + ended
    match event.type:
        case "session":
            return note(f"started, with {event.agent or 'an agent'}")
        case "permission":
            asked = calls.narrate(Update("tool_call_update", tool_call_id=event.call, title=event.title))
            return asked + (note(f"refused: {event.refusal}") if event.refusal else "")
        case "result":
            return note(f"its turn ended ({event.stop_reason})")
        case _:
            return note(f"failed: {event.message}")
