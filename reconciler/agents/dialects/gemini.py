"""Gemini CLI, as `gemini --output-format stream-json`."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reconciler import durable
from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.dialects import Dialect
from reconciler.agents.narration import call, events, note, output
from reconciler.agents.stream import MESSAGE_MAX, Reading, Stream, Tail, Tails, session_id
from reconciler.core.reason import Cause
from reconciler.sandbox.environment import home_of
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.session import Session
from reconciler.tasks.model.usage import NOTHING, Usage

# After an API error it exits with the HTTP status, modulo 256. With no way to log in, it exits 41.
_EXITS = {
    **{status % 256: Cause.AUTHENTICATION for status in (401, 403, 41)},
    429 % 256: Cause.USAGE_LIMIT,
    **{status % 256: Cause.OUTAGE for status in (500, 502, 503, 504, 529)},
}
# For what shares the status 400, or has none. The error is the API's, and nothing that the model says gets into it.
_ERRORS = {
    Cause.CONTEXT_LIMIT: r"token count.{0,40}exceeds|context window",
    Cause.AUTHENTICATION: r"API.key.(?:not valid|invalid|expired)",
    Cause.USAGE_LIMIT: r"QuotaError|RESOURCE_EXHAUSTED|exhausted your",
    Cause.OUTAGE: r"fetch failed|ECONNRE(?:FUSED|SET)|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|UNAVAILABLE|overloaded",
}
# It follows each of these with a result that says "success".
_GIVES_UP = ("Loop detected", "Maximum session turns")
_REPLIES_FILE = "replies.jsonl"
# A custom command is the only input in which it leaves `@words` alone. What follows its name is passed on as it is.
_COMMAND = "/reconcile:task"
COMMAND_FILE = "commands/reconcile/task.toml"
COMMAND_TEXT = """description = "Passes a task of agent-reconciler on as it was written"
prompt = "Your task follows."
"""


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
    timestamp: str = ""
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
    timestamp: str = ""


class _Part(Struct, rename="camel"):
    function_call: Any = None


class _Content(Struct):
    parts: list[_Part] = []


class _Candidate(Struct, rename="camel"):
    finish_reason: str | None = None
    content: _Content | None = None


class _Chunk(Struct):
    candidates: list[_Candidate] = []


class _ApiReply(Struct):
    """A streamed reply, as `--record-responses` keeps it. Nothing else says why a reply ended."""

    response: list[_Chunk]


_EVENTS, _SESSION_REPLIES = msgspec.json.Decoder(_Event), msgspec.json.Decoder(_SessionReply)
_API_REPLIES = msgspec.json.Decoder(_ApiReply)


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home_of(env)) / ".gemini"


def _usage(total: int, prompt: int | None, cached: int) -> Usage:
    """The prompt includes what was cached. Thinking is billed as output."""
    return Usage(tokens=max(0, total - cached), output=max(0, total - (prompt or total)), cache_read=cached)


class _GeminiStream(Stream):
    def __init__(self, log: Path, exchange: Path) -> None:
        super().__init__()
        self._tail = Tail(log, _EVENTS, self._take)
        self._session_files = Tails(_SESSION_REPLIES, self._take_from_session)
        self._api_replies = Tail(exchange / _REPLIES_FILE, _API_REPLIES, self._take_from_api)
        self._chats: Path | None = None
        self._session: str | None = None
        self._began = self._message = self._gave_up = self._last_error = ""
        self._speaking = self._owed_reply = False
        self._last_reply: list[_Candidate] = []
        self._result: _Event | None = None
        self._replies: dict[str, Usage] = {}
        self._live: Usage | None = None

    def _read(self, environment: Mapping[str, str], over: bool, exit_code: int | None) -> Reading:
        self._tail.advance(over=over)
        result = self._result
        # Its events give the usage only at the end. Its session files have it all along.
        if result is None and self._session:
            self._session_files.advance(self._files_of(self._session, _home(environment)), over=over)
        says_success = result is not None and result.status == "success"
        failure = self._hidden_failure() if says_success else self._failure(exit_code) if over else None
        return Reading(
            finished=says_success and not failure,
            failure=failure,
            message=self._message,
            usage=_usage(*msgspec.structs.astuple(result.stats)) if result and result.stats else self._live,
            session=self._session,
        )

    def _files_of(self, session: str, home: Path) -> list[Path]:
        """Its own, and one for each subagent."""
        own = f"session-*-{session[:8]}.jsonl"
        self._chats = self._chats or next((path.parent for path in home.glob(f"tmp/*/chats/{own}")), None)
        return [*self._chats.glob(own), *self._chats.glob(f"{session}/**/*.jsonl")] if self._chats else []

    def _take(self, event: _Event) -> None:
        if event.type == "init":
            self._session, self._began = session_id(event.session_id), event.timestamp
        elif event.type == "result":
            self._result = event
        elif event.type == "error":
            self._last_error = event.message
            self._gave_up = event.message if event.message.startswith(_GIVES_UP) else self._gave_up
        elif event.role == "assistant":
            self._message = ((self._message if self._speaking and event.delta else "") + event.content)[-MESSAGE_MAX:]
            self._owed_reply = False
        elif event.role == "user" or event.type == "tool_result":
            self._owed_reply = True
        self._speaking = event.role == "assistant"

    def _take_from_session(self, reply: _SessionReply) -> None:
        """A reply is written again whenever one of its tool calls moves on."""
        if reply.timestamp and reply.timestamp < self._began:
            return  # It is an earlier attempt's, in a session that was resumed.
        usage = _usage(*msgspec.structs.astuple(reply.tokens))
        self._live = (self._live or NOTHING).plus(usage).plus(self._replies.get(reply.id, NOTHING), -1)
        self._replies[reply.id] = usage

    def _take_from_api(self, reply: _ApiReply) -> None:
        self._last_reply = [candidate for chunk in reply.response for candidate in chunk.candidates]

    def _hidden_failure(self) -> Failure | None:
        """The ways in which it gives up, and still says "success"."""
        if self._gave_up:
            return Failure(cause=Cause.GAVE_UP, detail=self._gave_up[:1000])
        self._api_replies.advance(over=True)
        reasons = [candidate.finish_reason for candidate in self._last_reply if candidate.finish_reason]
        if reasons and reasons[-1] != "STOP":
            return Failure(cause=Cause.GAVE_UP, detail=f"the model's last reply was cut short ({reasons[-1][:50]})")
        # A model may also end on an empty reply. Then its last one called no tool.
        parts = [part for candidate in self._last_reply if candidate.content for part in candidate.content.parts]
        if self._owed_reply and (not reasons or any(part.function_call for part in parts)):
            detail = "it stopped without asking the model to go on, as it does when the context is full"
            return Failure(cause=Cause.CONTEXT_LIMIT, detail=detail)
        return None

    def _failure(self, exit_code: int | None) -> Failure | None:
        cause = _EXITS.get(exit_code or 0)
        if self._result is None:
            return Failure(cause=cause, detail=f"exit {exit_code}; its log says more") if cause else None
        error = self._result.error or _Problem()
        detail = (error.message or self._last_error)[:1000]
        named = (cause for cause, mark in _ERRORS.items() if re.search(mark, f"{error.type} {detail}", re.I))
        return Failure(cause=cause or next(named, Cause.ERROR_CRASH), detail=detail)


def _calls_our_command(prompt: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), open(prompt, "rb") as file:
        return file.read(len(_COMMAND)) == _COMMAND.encode()
    return False


class _Gemini(Dialect):
    package = "@google/gemini-cli"
    oldest_version = (0, 72)
    sessions_folder, login_file = "tmp", "oauth_creds.json"
    variables = (
        *("GEMINI_API_KEY*", "GEMINI_MODEL", "GEMINI_CLI_HOME", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
        *("GOOGLE_GENAI_*", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
    )

    def argv(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str], *, sandboxed: bool) -> list[str]:
        argv = [*(spec.command or ["gemini"]), "--output-format", "stream-json", "--skip-trust"]
        argv += ["--include-directories", str(paths.exchange)]
        argv += ["--record-responses", str(paths.exchange / _REPLIES_FILE)]
        argv += ["--resume", spec.resumes.id] if spec.resumes else []
        if spec.sandbox != "strict" and _calls_our_command(paths.prompt):  # A private home comes with it.
            durable.create(_home(env) / COMMAND_FILE, COMMAND_TEXT.encode())
        if not any(word.partition("=")[0] in ("--approval-mode", "--yolo", "-y") for word in spec.args):
            argv += ["--approval-mode", "yolo"]
        return [*argv, *(["--model", spec.model] if spec.model else []), *spec.args]

    def framed(self, prompt: str) -> str:
        """The prompt, framed so that Gemini takes no leading `/` for a command and no `@word` for a file to attach."""
        return f"{_COMMAND}\n\n{prompt}" if prompt.startswith("/") or "@" in prompt else prompt

    def home(self, env: Mapping[str, str]) -> Path:
        return _home(env)

    def settings(self, paths: AttemptPaths, env: Mapping[str, str]) -> Iterable[Path]:
        return [_home(env) / name for name in ("settings.json", "GEMINI.md", "commands", "extensions", "policies")]

    def has_credentials(self, env: Mapping[str, str]) -> bool:
        names = {"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT"}
        return bool(names & env.keys()) or any((_home(env) / name).exists() for name in ("oauth_creds.json", ".env"))

    def stream(self, log: Path, exchange: Path | None = None, resumes: Session | None = None) -> Stream:
        return _GeminiStream(log, exchange or log.parent)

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
