"""Gemini CLI, as `gemini --output-format stream-json`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reconciler.agents.attempt_spec import AttemptPaths, AttemptSpec
from reconciler.agents.dialects import Dialect
from reconciler.agents.environment import home_of
from reconciler.agents.narration import call, events, note, output
from reconciler.agents.stream import MESSAGE_MAX, Reading, Stream, Tail
from reconciler.model.report import Failure
from reconciler.model.usage import NOTHING, Usage

# After an API error it exits with the HTTP status, modulo 256. With no way to log in, it exits 41.
_EXITS = {401 % 256: "authentication", 403 % 256: "authentication", 41: "authentication", 429 % 256: "usage_limit"}
# For what shares the status 400, or has none. The error is the API's, and nothing that the model says gets into it.
_ERRORS = {
    "context_limit": r"token count.{0,40}exceeds|context window",
    "authentication": r"API.key.(?:not valid|invalid|expired)",
    "usage_limit": r"QuotaError|RESOURCE_EXHAUSTED|exhausted your",
}


class _Stats(Struct):
    total_tokens: int = 0
    """The only count that includes thinking."""
    input_tokens: int | None = None
    cached: int = 0


class _Problem(Struct):
    type: str = ""
    message: str = ""


class _Event(Struct):
    type: str
    session_id: str = ""
    model: str = ""
    role: str = ""
    content: str = ""
    delta: bool = False
    tool_name: str = ""
    parameters: Any = None
    output: str = ""
    message: str = ""
    status: str = ""
    error: _Problem | None = None
    stats: _Stats | None = None


class _Tokens(Struct):
    total: int = 0
    input: int | None = None
    cached: int = 0


class _SessionReply(Struct):
    id: str
    tokens: _Tokens


_EVENTS, _SESSION_REPLIES = msgspec.json.Decoder(_Event), msgspec.json.Decoder(_SessionReply)


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home_of(env)) / ".gemini"


def _usage(total: int, prompt: int | None, cached: int) -> Usage:
    """The prompt includes what was cached. Thinking is billed as output."""
    return Usage(tokens=max(0, total - cached), output=max(0, total - (prompt or total)), cache_read=cached)


class _GeminiStream(Stream):
    def __init__(self, log: Path) -> None:
        super().__init__()
        self._tail = Tail(log, _EVENTS, self._take)
        self._session: Tail[_SessionReply] | None = None
        self._session_id = self._message = ""
        self._speaking = False
        self._result: _Event | None = None
        self._replies: dict[str, Usage] = {}
        self._live: Usage | None = None

    def _read(self, environment: Mapping[str, str], over: bool, exit_code: int | None) -> Reading:
        self._tail.advance(over=over)
        result = self._result
        # Its events give the usage only at the end. Its session file has it all along.
        if result is None and self._session_id.isalnum():
            pattern = f"tmp/*/chats/session-*-{self._session_id}.jsonl"
            if not self._session and (path := next(_home(environment).glob(pattern), None)):
                self._session = Tail(path, _SESSION_REPLIES, self._take_from_session)
            if self._session:
                self._session.advance(over=over)
        finished = result is not None and result.status == "success"
        return Reading(
            finished=finished,
            failure=self._failure(exit_code) if over and not finished else None,
            message=self._message,
            usage=_usage(*msgspec.structs.astuple(result.stats)) if result and result.stats else self._live,
        )

    def _take(self, event: _Event) -> None:
        if event.type == "init":
            self._session_id = event.session_id[:8]
        elif event.type == "result":
            self._result = event
        elif event.role == "assistant":
            self._message = ((self._message if self._speaking and event.delta else "") + event.content)[-MESSAGE_MAX:]
        self._speaking = event.role == "assistant"

    def _take_from_session(self, reply: _SessionReply) -> None:
        """A reply is written again whenever one of its tool calls moves on."""
        usage = _usage(*msgspec.structs.astuple(reply.tokens))
        self._live = (self._live or NOTHING).plus(usage).plus(self._replies.get(reply.id, NOTHING), -1)
        self._replies[reply.id] = usage

    def _failure(self, exit_code: int | None) -> Failure | None:
        cause = _EXITS.get(exit_code or 0)
        if self._result is None:
            return Failure(cause=cause, detail=f"exit {exit_code}; its log says more") if cause else None
        error = self._result.error or _Problem()
        detail = error.message[:1000]
        named = (cause for cause, mark in _ERRORS.items() if re.search(mark, f"{error.type} {detail}", re.I))
        return Failure(cause=cause or next(named, "error_crash"), detail=detail)


class _Gemini(Dialect):
    package = "@google/gemini-cli"
    variables = (
        *("GEMINI_API_KEY*", "GEMINI_MODEL", "GEMINI_CLI_HOME", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
        *("GOOGLE_GENAI_*", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
    )

    def argv(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str], *, sandboxed: bool) -> list[str]:
        argv = [*(spec.command or ["gemini"]), "--output-format", "stream-json", "--skip-trust"]
        argv += ["--include-directories", str(paths.exchange)]
        if not any(word.partition("=")[0] in ("--approval-mode", "--yolo", "-y") for word in spec.args):
            argv += ["--approval-mode", "yolo"]
        return [*argv, *(["--model", spec.model] if spec.model else []), *spec.args]

    def home(self, env: Mapping[str, str]) -> Path:
        return _home(env)

    def settings(self, paths: AttemptPaths, env: Mapping[str, str]) -> Iterable[Path]:
        return [_home(env) / name for name in ("settings.json", "GEMINI.md", "commands", "extensions", "policies")]

    def has_credentials(self, env: Mapping[str, str]) -> bool:
        names = {"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT"}
        return bool(names & env.keys()) or any((_home(env) / name).exists() for name in ("oauth_creds.json", ".env"))

    def stream(self, log: Path) -> Stream:
        return _GeminiStream(log)

    def narrate(self, lines: Iterable[str]) -> Iterator[str]:
        mid_line = False
        for event in events(_EVENTS, lines):
            speaking = not isinstance(event, str) and event.role == "assistant"
            if text := event if isinstance(event, str) else _narrate_event(event):
                yield f"\n{text}" if mid_line and not speaking else text
                mid_line = not text.endswith("\n")


def _narrate_event(event: _Event) -> str:
    problem = event.error.message if event.error else ""
    match event.type:
        case "init":
            return note(f"started, with {event.model}")
        case "tool_use":
            return call(event.tool_name, event.parameters)
        case "tool_result":
            return output(problem or event.output, failed=event.status != "success")
        case "result":
            return note("finished" if event.status == "success" else f"failed: {problem}")
        case "error":
            return note(event.message)
        case _:
            return event.content if event.role == "assistant" else ""


DIALECT = _Gemini()
