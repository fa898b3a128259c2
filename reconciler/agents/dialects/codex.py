"""Codex, as `codex exec --json`."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.dialects import Dialect
from reconciler.agents.dialects.codex_provider import Route, as_arguments, find_route
from reconciler.agents.narration import call, events, note, output, said
from reconciler.agents.stream import MESSAGE_MAX, Reading, Stream, Tail, decoded, session_id
from reconciler.agents.windows import codex_windows
from reconciler.core.reason import Cause
from reconciler.core.workspace import UsageWindow, newest_windows
from reconciler.files import Unreadable, open_regular
from reconciler.sandbox.environment import home_of
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.session import Session
from reconciler.tasks.model.usage import NOTHING, Usage

# A failed turn has no code, only a message. That is the CLI's own, and nothing that the model says gets into it.
_CAUSES = {
    Cause.CONTEXT_LIMIT: r"ran out of room|context.(?:window|length)",
    Cause.AUTHENTICATION: r"status:? 40[13]\b|^Missing environment variable|(?:access|refresh) token|sign in again",
    Cause.USAGE_LIMIT: r"usage limit|rate limit|quota exceeded|out of credits|status:? 429\b",
    Cause.OUTAGE: r"status:? 5\d\d\b|high demand|at capacity|overloaded|connection failed|error sending request"
    r"|stream disconnected before completion(?!: incomplete)",
}
# It waits for the network for ever, and says so at growing intervals. The third time is after about 15 s.
_WAITS_FOR_NETWORK_MAX = 3
_HEADER_BYTES_MAX = 1024 * 1024
_NAME_TO_THE_HOUR = len("rollout-2026-12-25T19")
_RESET = r"try again at (?:(\w{3} \d{1,2})[a-z]{2}, (\d{4}) )?(\d{1,2}:\d\d [AP]M)"
_OWN_SANDBOX = ("-s", "--sandbox", "--dangerously-bypass-approvals-and-sandbox", "--yolo", "--approve-for-me")


class _Tokens(Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0


class _Item(Struct):
    type: str = ""
    text: str = ""
    message: str = ""
    command: str = ""
    aggregated_output: str = ""
    exit_code: int | None = None
    changes: list[dict[str, Any]] = []
    tool: str = ""
    arguments: Any = None
    query: str = ""


class _Problem(Struct):
    message: str = ""


class _Event(Struct):
    type: str
    thread_id: str = ""
    item: _Item | None = None
    usage: _Tokens | None = None
    error: _Problem | None = None
    message: str = ""


class _Totals(Struct):
    total_token_usage: _Tokens | None = None


class _Payload(Struct):
    info: _Totals | None = None
    rate_limits: Any = None


class _SessionEvent(Struct):
    payload: _Payload


class _Origin(Struct):
    id: str = ""
    session_id: str | None = None
    parent_thread_id: str | None = None


class _Header(Struct):
    payload: _Origin


_EVENTS, _SESSION_EVENTS = msgspec.json.Decoder(_Event), msgspec.json.Decoder(_SessionEvent)
_HEADERS = msgspec.json.Decoder(_Header)


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home_of(env) / ".codex")


def _reset_time(message: str, said_at: float) -> float | None:
    """When a usage limit ends. Codex gives local time, to the minute, and leaves out the date when that is today's."""
    if found := re.search(_RESET, message):
        day = f"{found[1]} {found[2]}" if found[1] else f"{datetime.fromtimestamp(said_at):%b %d %Y}"
        with contextlib.suppress(ValueError):
            return datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").timestamp() + 60
    return None


def _origin_of(path: Path) -> _Origin | None:
    """None until the file's first line is whole."""
    try:
        with open(open_regular(path), "rb") as file:
            header = decoded(_HEADERS, file.readline(_HEADER_BYTES_MAX))
    except (FileNotFoundError, Unreadable):
        return None
    return header and header.payload


class _Thread:
    """The usage of the agent, or of one subagent, since its thread began."""

    def __init__(self) -> None:
        self.usage: Usage | None = None
        self.windows: tuple[UsageWindow, ...] = ()
        self.tail: Tail[_SessionEvent] | None = None

    def follow(self, path: Path) -> None:
        self.tail = Tail(path, _SESSION_EVENTS, self._take)

    def _take(self, event: _SessionEvent) -> None:
        self.count(event.payload.info and event.payload.info.total_token_usage)
        if event.payload.rate_limits:
            self.windows = newest_windows((*self.windows, *codex_windows(event.payload.rate_limits)))

    def count(self, total: _Tokens | None) -> None:
        """Totals are cumulative, and the one after a context error is zeroed. Input includes what was cached."""
        if total:
            tokens = max(0, total.input_tokens - total.cached_input_tokens) + total.output_tokens
            if self.usage is None or tokens >= self.usage.tokens:
                self.usage = Usage(
                    tokens=tokens,
                    output=total.output_tokens,
                    cache_read=total.cached_input_tokens,
                    cache_write=total.cache_write_input_tokens,
                )


class _CodexStream(Stream):
    def __init__(self, log: Path, resumes: Session | None) -> None:
        super().__init__()
        self._tail = Tail(log, _EVENTS, self._take)
        self._resumes = resumes
        self._session: str | None = None
        self._main, self._subagents = _Thread(), dict[str, _Thread]()
        self._looked_at: set[Path] = set()
        self._message = ""
        self._finished = False
        self._failure: Failure | None = None
        self._waits_for_network = 0

    def _read(self, environment: Mapping[str, str], over: bool, exit_code: int | None) -> Reading:
        self._tail.advance(over=over)
        # Its events give the usage only after a turn that succeeded, and without the subagents'.
        if self._session:
            self._find_threads(_home(environment) / "sessions")
        threads = self._main, *self._subagents.values()
        for thread in threads:
            if thread.tail:
                thread.tail.advance(over=over)
        return Reading(
            finished=self._finished,
            failure=self._failure,
            message=self._message,
            usage=self._usage(),
            windows=newest_windows(window for thread in threads for window in thread.windows),
            session=self._session,
        )

    def _find_threads(self, sessions: Path) -> None:
        """Each subagent has a file of its own, which is no older than the agent's and names its parent."""
        if not self._main.tail and (path := next(sessions.glob(f"*/*/*/rollout-*-{self._session}.jsonl"), None)):
            self._main.follow(path)
        if not self._main.tail:
            return
        own = self._main.tail.path
        for day in sorted(day for day in sessions.glob("*/*/*") if day >= own.parent):
            for path in sorted(set(day.glob("rollout-*.jsonl")) - self._looked_at - {own}):
                if path.name >= own.name[:_NAME_TO_THE_HOUR] and (origin := _origin_of(path)):
                    self._looked_at.add(path)
                    if {origin.session_id, origin.parent_thread_id} & {self._session, *self._subagents}:
                        self._subagents.setdefault(origin.id or path.name, _Thread()).follow(path)

    def _usage(self) -> Usage | None:
        known = [thread.usage for thread in (self._main, *self._subagents.values()) if thread.usage]
        if not known:
            return None
        total = reduce(Usage.plus, known)
        before = self._resumes.usage if self._resumes and self._resumes.id == self._session else NOTHING
        return Usage(
            tokens=max(0, total.tokens - before.tokens),
            output=max(0, total.output - before.output),
            cache_read=max(0, total.cache_read - before.cache_read),
            cache_write=max(0, total.cache_write - before.cache_write),
        )

    def _take(self, event: _Event) -> None:
        if event.type == "error":  # It is not the end, since it may be followed by a retry.
            self._waits_for_network += "waiting for network" in event.message
            if self._waits_for_network >= _WAITS_FOR_NETWORK_MAX:
                self._failure = Failure(cause=Cause.OUTAGE, detail=event.message[:1000])
            return
        if self._waits_for_network:
            self._waits_for_network, self._failure = 0, None
        if event.type == "thread.started":
            self._session = session_id(event.thread_id)
        elif event.type == "turn.started":
            self._finished, self._failure = False, None
        elif event.type == "item.completed" and event.item and event.item.type == "agent_message":
            self._message = event.item.text[-MESSAGE_MAX:]
        elif event.type == "turn.completed":
            self._finished, self._failure = True, None
            self._main.count(event.usage)
        elif event.type == "turn.failed":
            self._finished, message = False, (event.error.message if event.error else "")[:1000]
            cause = next(
                (cause for cause, mark in _CAUSES.items() if re.search(mark, message, re.I)), Cause.ERROR_CRASH
            )
            self._failure = Failure(cause=cause, detail=message, resets_at=_reset_time(message, self._tail.changed_at))


def _route(spec: AttemptSpec, env: Mapping[str, str]) -> Route:
    """In a strict sandbox the gateway takes the route, and Codex knows only the gateway."""
    return Route(url="", key="") if spec.sandbox == "strict" else find_route(_home(env), spec.args, env, env)


def _adapters_settings(env: Mapping[str, str]) -> dict[str, Any]:
    """What the operator passes to codex-acp through the team's `env`."""
    return decoded(msgspec.json.Decoder(dict[str, Any]), env.get("CODEX_CONFIG", "").encode()) or {}


def _chooses_sandbox(spec: AttemptSpec) -> bool:
    return any(word.partition("=")[0] in _OWN_SANDBOX for word in spec.args)


class _Codex(Dialect):
    package = "@openai/codex"
    oldest_version = (0, 177)
    sessions_folder, login_file = "sessions", "auth.json"
    variables = ("OPENAI_*", "CODEX_HOME", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE")

    def argv(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str], *, sandboxed: bool) -> list[str]:
        argv = [*(spec.command or ["codex"]), "exec", "--json", "--skip-git-repo-check"]
        argv += ["-c", 'approval_policy="never"', *as_arguments(_route(spec, env).settings)]
        # A resumed session would run its tools in the folder where it began.
        argv += ["--cd", str(paths.workdir.resolve())]
        if not _chooses_sandbox(spec):
            # Its own sandbox cannot be set up inside ours.
            argv += ["--sandbox", "danger-full-access" if sandboxed else "workspace-write"]
        if not sandboxed:
            argv += ["-c", "sandbox_workspace_write.network_access=true"]
            for folder in (paths.exchange, *spec.writable):
                argv += ["--add-dir", str(Path(folder).expanduser())]
        resume = ["resume", spec.resumes.id] if spec.resumes else []
        return [*argv, *(["--model", spec.model] if spec.model else []), *spec.args, *resume, "-"]

    def environment(self, spec: AttemptSpec, env: Mapping[str, str]) -> dict[str, str]:
        route = _route(spec, env)
        if spec.agent != "acp" or not route.settings:
            return route.variables
        # Its ACP adapter takes settings in this variable, and none as arguments.
        return route.variables | {"CODEX_CONFIG": json.dumps(route.settings | _adapters_settings(env))}

    def own_sandbox_trial(self, spec: AttemptSpec) -> list[str] | None:
        return None if _chooses_sandbox(spec) else [*(spec.command or ["codex"]), "sandbox", "--", "true"]

    def home(self, env: Mapping[str, str]) -> Path:
        return _home(env)

    def settings(self, paths: AttemptPaths, env: Mapping[str, str]) -> Iterable[Path]:
        return [_home(env) / name for name in ("config.toml", "hooks.json", "AGENTS.md", "rules")]

    def has_credentials(self, env: Mapping[str, str]) -> bool:
        return any(name.endswith("_API_KEY") for name in env) or (_home(env) / "auth.json").exists()

    def stream(self, log: Path, exchange: Path | None = None, resumes: Session | None = None) -> Stream:
        return _CodexStream(log, resumes)

    def narrate(self, lines: Iterable[str]) -> Iterator[str]:
        for event in events(_EVENTS, lines):
            if isinstance(event, str):
                yield event
            elif event.item and event.type == "item.started" and event.item.command:
                yield call("shell", event.item.command)
            elif event.item and event.type == "item.completed":
                yield _narrate_item(event.item)
            elif event.type == "error":
                yield note(event.message)
            elif event.type in ("turn.started", "turn.completed", "turn.failed"):
                yield note({"turn.started": "started", "turn.completed": "finished"}.get(event.type, "failed"))


def _narrate_item(item: _Item) -> str:
    if item.type == "command_execution":
        failure = output(f"exit {item.exit_code}", failed=True) if item.exit_code else ""
        return output(item.aggregated_output, failed=bool(item.exit_code)) + failure
    if item.type == "file_change":
        return "".join(call(str(change.get("kind")), change.get("path")) for change in item.changes)
    if item.tool or item.query:
        return call(item.tool or item.type, item.arguments or item.query)
    return said(item.text) if item.type == "agent_message" else item.message and note(item.message)


DIALECT = _Codex()
