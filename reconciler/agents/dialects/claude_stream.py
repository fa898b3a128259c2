"""Reads Claude Code's events, for its usage and for how it ended."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import msgspec
from msgspec import Struct, field

from reconciler.agents.stream import MESSAGE_MAX, Reading, Stream, Tail, Tails, session_id
from reconciler.agents.windows import claudes_windows
from reconciler.core.reason import Cause
from reconciler.core.workspace import UsageWindow, newest_windows
from reconciler.sandbox.environment import home_of
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.session import Session
from reconciler.tasks.model.usage import NOTHING, Usage

_CAUSES = {
    "usage_limit_reached": Cause.USAGE_LIMIT,
    "rate_limit": Cause.USAGE_LIMIT,
    "billing_error": Cause.USAGE_LIMIT,
    429: Cause.USAGE_LIMIT,
    "authentication_failed": Cause.AUTHENTICATION,
    "no_credential": Cause.AUTHENTICATION,
    401: Cause.AUTHENTICATION,
    403: Cause.AUTHENTICATION,
    "prompt_too_long": Cause.CONTEXT_LIMIT,
    "blocking_limit": Cause.CONTEXT_LIMIT,
    "connection_failed": Cause.OUTAGE,
    "server_error": Cause.OUTAGE,
    "max_output_tokens": Cause.GAVE_UP,
    **dict.fromkeys(range(500, 600), Cause.OUTAGE),
}
# It would try ten times, for three minutes. The first refusals may be no more than a login that is being refreshed.
_REFUSED_KEYS_MAX = 3
_HOOKS_WORDS = r"(?:Hook )?PreToolUse:\w+ |.* is (?:outside this task's (?:scope|clone)|forbidden to this task)"
_SENSITIVE_FILE = r"permissions to (?:edit|write to) (/.*) which is a sensitive file"


class _Tokens(Struct):
    input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int | None = None

    def counts(self) -> tuple[int, ...]:
        return tuple(count or 0 for count in msgspec.structs.astuple(self))


class _ModelTokens(Struct, rename="camel"):
    input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = field(default=0, name="costUSD")


class Block(Struct):
    type: str = ""
    text: str = ""
    name: str = ""
    input: Any = None
    content: "str | list[Block] | None" = None
    is_error: bool | None = None
    tool_use_id: str = ""


class Message(Struct):
    id: str = ""
    content: str | list[Block] = ""
    usage: _Tokens | None = None

    @property
    def blocks(self) -> list[Block]:
        return [Block("text", self.content)] if isinstance(self.content, str) else self.content


class _ApiEvent(Struct):
    type: str = ""
    message: Message | None = None
    usage: _Tokens | None = None


class _RateLimit(Struct, rename="camel"):
    status: str = ""
    resets_at: float | None = None
    rate_limit_type: Any = None
    utilization: Any = None
    unified_windows: Any = None


class _Denial(Struct):
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: Any = None

    @property
    def written_path(self) -> str | None:
        if self.tool_name not in ("Write", "Edit", "MultiEdit", "NotebookEdit"):
            return None
        given = self.tool_input
        arguments = cast(dict[str, Any], given) if isinstance(given, dict) else {}
        return str(arguments.get("file_path") or arguments.get("notebook_path") or "")


class _ToolOutcome(Struct):
    id: str = ""
    refused_by: str | None = None


class _SubagentLine(Struct):
    message: Message
    timestamp: str = ""


class Event(Struct):
    type: str
    subtype: str = ""
    model: str | None = None
    parent_tool_use_id: str | None = None
    message: Message | str | None = None
    event: _ApiEvent | None = None
    rate_limit_info: _RateLimit | None = None
    error: Any = None
    error_status: int | None = None
    attempt: int = 0
    session_id: str = ""
    cwd: str = ""
    timestamp: str = ""
    decision_reason: str = ""
    tool_result_meta: list[_ToolOutcome] = []
    # Those of a background task:
    task_id: str = ""
    description: str = ""
    is_backgrounded: bool = False
    status: str | None = None
    # Those of a result:
    is_error: bool = False
    terminal_reason: str | None = None
    api_error: str | None = None
    api_error_status: int | None = None
    num_turns: int | None = None
    result: str | None = None
    errors: list[Any] = []
    permission_denials: list[_Denial] = []
    total_cost_usd: float = 0
    usage: _Tokens | None = None
    model_usage: dict[str, _ModelTokens] | None = field(default=None, name="modelUsage")
    model_usage_since_last_result: dict[str, _ModelTokens] | None = None


EVENTS, _SUBAGENT_LINES = msgspec.json.Decoder(Event), msgspec.json.Decoder(_SubagentLine)


def claude_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home_of(env) / ".claude")


def _usage(fresh: int, cache_write: int, cache_read: int, written: int, cost_usd: float = 0) -> Usage:
    tokens = fresh + cache_write + written
    return Usage(tokens=tokens, output=written, cache_write=cache_write, cache_read=cache_read, cost_usd=cost_usd)


def _over_models(models: dict[str, _ModelTokens], start: Usage = NOTHING) -> Usage:
    for tokens in models.values():
        start = start.plus(_usage(*msgspec.structs.astuple(tokens)))
    return start


def _is_hooks_denial(block: Block) -> bool:
    """Older releases do not say who refused a call, but the result has the hook's name or our hook's words."""
    text = block.content if isinstance(block.content, str) else "".join(part.text for part in block.content or ())
    return bool(block.is_error and re.match(_HOOKS_WORDS, text))


class ClaudeStream(Stream):
    def __init__(self, log: Path, resumes: Session | None = None) -> None:
        super().__init__()
        self._resumes = resumes
        self._tail = Tail(log, EVENTS, self._take)
        self._replies: dict[str, tuple[int, ...]] = {}
        self._open_replies: dict[str | None, str] = {}
        self._live: Usage | None = None
        self._settled: Usage | None = None
        self._finished, self._message = False, ""
        self._failure: Failure | None = None
        self._api_error = ""
        self._resets_at: float | None = None
        self._windows: tuple[UsageWindow, ...] = ()
        self._calls = self._unpermitted = 0
        self._session: str | None = None
        self._workdir = self._began = ""
        self._subagents = Tails(_SUBAGENT_LINES, self._take_from_subagent)
        self._tasks: dict[str, str] = {}
        self._background: set[str] = set()
        self._stopped_unseen: set[str] = set()
        """Stopped since the model last spoke. It may yet be woken and told, and then it decides what follows."""
        self._denied_by_hook: set[str] = set()
        self._refused_writes: set[str] = set()
        self._outage: Failure | None = None

    def _read(self, environment: Mapping[str, str], over: bool, exit_code: int | None) -> Reading:
        self._tail.advance(over=over)
        # The events leave out most of a subagent's output tokens, and its replies that call no tool.
        if self._session and self._tasks:
            files = claude_home(environment).glob(f"projects/*/{self._session}/subagents/**/*.jsonl")
            self._subagents.advance(files, over=over)
        usage = self._settled or self._live
        # A result also counts subagents and compaction. The replies say more only when work went on after it.
        if self._settled and self._live and self._live.tokens > self._settled.tokens:
            usage = msgspec.structs.replace(self._live, cost_usd=self._settled.cost_usd)
        failure, unended = self._failure, self._background | self._stopped_unseen
        if over and not failure:
            failure = self._cut_off(min(unended)) if self._finished and unended else self._outage
        return Reading(
            finished=self._finished and not (failure or unended),
            failure=failure,
            message=self._message,
            usage=usage,
            windows=self._windows,
            session=self._session,
            busy=bool(unended),
        )

    def _take(self, event: Event) -> None:
        self._began = self._began or event.timestamp
        self._denied_by_hook |= {outcome.id for outcome in event.tool_result_meta if outcome.refused_by == "hook"}
        if event.type in ("result", "assistant", "stream_event"):
            self._outage = None
        if event.type == "result":
            self._settle(event)
            self._note_denials(event)
            self._failure = self._failure_in(event)
            self._finished = self._failure is None
            self._message = (event.result or "")[-MESSAGE_MAX:] if self._finished and event.result else self._message
        elif event.type == "user" and isinstance(event.message, Message):
            self._denied_by_hook |= {block.tool_use_id for block in event.message.blocks if _is_hooks_denial(block)}
        elif event.type == "assistant" and isinstance(event.message, Message):
            self._take_reply(event, event.message)
        elif event.event and event.event.message:
            self._open_replies[event.parent_tool_use_id] = event.event.message.id
            self._count(event.event.message.id, event.event.message.usage)
            self._finished, self._failure = False, None
        elif event.event and event.event.type == "message_delta":
            self._count(self._open_replies.get(event.parent_tool_use_id, ""), event.event.usage)
        elif limit := event.rate_limit_info:
            self._resets_at = limit.resets_at if limit.status == "rejected" else None
            self._windows = newest_windows((*self._windows, *claudes_windows(msgspec.to_builtins(limit))))
        else:
            self._take_system(event)

    def _take_system(self, event: Event) -> None:
        if event.subtype == "init":  # A background task that ends makes it begin again after a result.
            self._finished, self._failure = False, None
            self._stopped_unseen.clear()
            self._session, self._workdir = session_id(event.session_id), event.cwd
        elif event.subtype == "task_started":
            self._tasks[event.task_id] = event.description
            self._background |= {event.task_id} if event.is_backgrounded else set()
        elif event.subtype == "task_notification":
            self._background.discard(event.task_id)
            if event.status in ("stopped", "killed"):  # For a subagent this comes before the result, and else after.
                self._stopped_unseen.add(event.task_id)
        elif event.subtype == "permission_denied":
            self._unpermitted += 1
            for path in re.findall(_SENSITIVE_FILE, event.decision_reason):  # Also where a command was to write it.
                self._note_refused(path)
        elif event.subtype == "api_retry" and (event.error_status or 500) >= 500:
            # It counts only if the attempt ends before the API is back, as at its timeout.
            self._outage = Failure(
                cause=Cause.OUTAGE, detail=f"the API kept failing ({event.error_status or event.error})"
            )
        elif event.subtype == "api_retry" and event.error_status == 401 and event.attempt >= _REFUSED_KEYS_MAX:
            self._failure = Failure(
                cause=Cause.AUTHENTICATION, detail="the API keeps refusing its credentials (HTTP 401)"
            )

    def _cut_off(self, task: str) -> Failure:
        named = f" ({self._tasks[task][:200]})" if self._tasks.get(task) else ""
        detail = f"a background command{named} was cut off at the end of its turn; wait for it, or stop it first"
        return Failure(cause=Cause.UNFINISHED, detail=detail)

    def _note_denials(self, result: Event) -> None:
        """A hook's denial gives its reason and is the scope at work. Any other leaves a hole in the change."""
        for denial in result.permission_denials:
            if denial.tool_use_id not in self._denied_by_hook and (path := denial.written_path):
                self._note_refused(path)

    def _note_refused(self, path: str) -> None:
        name = os.path.relpath(os.path.join(self._workdir, path), self._workdir) if self._workdir else path
        if name.partition("/")[0] not in ("..", ".git"):
            self._refused_writes.add(name)

    def _take_from_subagent(self, line: _SubagentLine) -> None:
        if line.message.id and line.timestamp >= self._began:  # A resumed session has its earlier subagents too.
            self._count(line.message.id, line.message.usage)

    def _take_reply(self, event: Event, reply: Message) -> None:
        self._api_error = event.error if isinstance(event.error, str) else ""
        if self._api_error:
            return  # The CLI's own words, not the agent's.
        self._count(reply.id or f"#{len(self._replies)}", reply.usage)
        self._calls += sum(block.type == "tool_use" for block in reply.blocks)
        if event.parent_tool_use_id is None:
            self._finished, self._failure = False, None
            self._stopped_unseen.clear()
            text = "\n\n".join(block.text for block in reply.blocks if block.text)
            self._message = text[-MESSAGE_MAX:] or self._message

    def _count(self, reply: str, tokens: _Tokens | None) -> None:
        """Each block of a reply repeats its usage, and only its last event has all of the output."""
        if tokens is None:
            return
        before = self._replies.get(reply, (0, 0, 0, 0))
        after = self._replies[reply] = tuple(map(max, before, tokens.counts()))
        self._live = (self._live or NOTHING).plus(_usage(*after)).plus(_usage(*before), -1)

    def _settle(self, result: Event) -> None:
        if result.model_usage_since_last_result is not None:
            self._settled = _over_models(result.model_usage_since_last_result, self._settled or NOTHING)
        elif result.model_usage:
            self._settled = msgspec.structs.replace(_over_models(result.model_usage), cost_usd=result.total_cost_usd)
            # Older releases count from the session's start, unless the run before was killed and its totals lost.
            since = self._settled.plus(self._resumes.usage if self._resumes else NOTHING, -1)
            if since.tokens >= (self._live or NOTHING).tokens:
                self._settled = msgspec.structs.replace(since, cost_usd=max(0, since.cost_usd), estimated=0, unpriced=0)
        elif result.usage:
            total = (self._settled or NOTHING).plus(_usage(*result.usage.counts()))
            self._settled = msgspec.structs.replace(total, cost_usd=result.total_cost_usd)

    def _failure_in(self, result: Event) -> Failure | None:
        detail = result.result or "; ".join(map(str, result.errors)) or result.terminal_reason or result.subtype
        detail = detail[:1000]
        # An API failure still has the subtype "success".
        if result.is_error or result.subtype.startswith("error"):
            marks = (result.api_error, result.terminal_reason, self._api_error, result.api_error_status)
            cause = next((_CAUSES[mark] for mark in marks if mark in _CAUSES), Cause.ERROR_CRASH)
            return Failure(
                cause=cause, detail=detail, resets_at=self._resets_at if cause == Cause.USAGE_LIMIT else None
            )
        if result.terminal_reason not in (None, "completed") or (result.num_turns == 0 and not self._replies):
            return Failure(cause=Cause.ERROR_CRASH, detail=f"it stopped before it had done the work: {detail}")
        if self._unpermitted and self._unpermitted >= self._calls:
            detail = "it had permission for none of its tool calls; check the team's `args` and Claude Code's settings"
            return Failure(cause=Cause.ERROR_CRASH, detail=detail)
        if self._refused_writes:
            names = ", ".join(sorted(self._refused_writes))[:500]
            return Failure(cause=Cause.UNFINISHED, detail=f"Claude Code's own permissions kept it from writing {names}")
        return None
