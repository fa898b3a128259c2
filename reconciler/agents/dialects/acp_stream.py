"""Reads the events of our ACP client, for an agent's usage and for how it ended.

The protocol settles less than it seems to. `end_turn` also follows a refused edit, and in one agent a failed request.
Token counts are a draft that each agent fills in its own way, and `usage_update` says how full the context is, which is
not what was spent.
"""

import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from reconciler.agents.stream import MESSAGE_MAX, Reading, Stream, Tail, session_id
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.session import Session
from reconciler.tasks.model.usage import NOTHING, Usage

_COUNT_WHOLE_TURN = r"copilot"
"""By the names that they give. The others were seen to leave requests out, or have not been measured."""
_END_AT_REFUSAL = r"opencode|qwen|copilot"
_CLAUDE = r"claude-agent-acp"
_LOGIN_NEEDED = -32000
# Agents pass on their provider's error in their own words. The first that matches decides, so the advice to check
# an API key, which comes with errors of every kind, is last.
_CAUSES = (
    (Cause.CONTEXT_LIMIT, r"context.(?:window|length|overflow)|prompt is too long|token count.{0,40}exceeds"),
    (Cause.USAGE_LIMIT, r"\b429\b|usage.?limit|rate.?limit|quota|credit balance|RESOURCE_EXHAUSTED"),
    (Cause.AUTHENTICATION, r"\b40[13]\b|unauthori[sz]ed"),
    (Cause.OUTAGE, r"\b5(?:0[0234]|29)\b|overloaded|high demand|at capacity|unavailable|server.?error|fetch failed"),
    (Cause.OUTAGE, r"ECONNRE|ENOTFOUND|connection (?:error|failed|refused)|(?:unable to|cannot|could not) connect"),
    (Cause.AUTHENTICATION, r"authenticat|api.?key"),
)
_ERROR_AS_MESSAGE = "Error: "


class _Tokens(Struct, rename="camel"):
    total_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    thought_tokens: int | None = None
    cached_read_tokens: int | None = None
    cached_write_tokens: int | None = None

    def usage(self, agent: str) -> Usage:
        """Agents differ on whether the input includes the cache, and all have it once in the total."""
        output, cached, written = self.output_tokens or 0, self.cached_read_tokens or 0, self.cached_write_tokens or 0
        total = self.total_tokens or (self.input_tokens or 0) + output + cached + written
        thinking = (self.thought_tokens or 0) if agent == "gemini-cli" else 0  # It alone leaves that out of both.
        tokens = max(0, total - cached) + thinking
        return Usage(tokens=tokens, output=output + thinking, cache_read=cached, cache_write=written)


class _ModelTokens(_Tokens, rename="camel"):
    cached_input_tokens: int = 0


class _OfModel(Struct):
    token_count: _ModelTokens


class _Quota(Struct):
    model_usage: list[_OfModel]


class _ResultMeta(Struct):
    quota: _Quota


def _over_models(meta: Any) -> Usage | None:
    """Claude's adapter leaves subagents and side requests out of `usage`, and has them here."""
    try:
        counts = [each.token_count for each in msgspec.convert(meta, _ResultMeta).quota.model_usage]
    except msgspec.ValidationError:
        return None
    usages = (msgspec.structs.replace(each, cached_read_tokens=each.cached_input_tokens).usage("") for each in counts)
    return reduce(Usage.plus, usages, NOTHING)


class _Cost(Struct):
    amount: float = 0
    currency: str = ""


class _Meta(Struct):
    usage: _Tokens | None = None


class _Content(Struct):
    text: str = ""
    content: "_Content | None" = None


class Update(Struct, rename="camel"):
    session_update: str
    content: _Content | list[_Content] | None = None
    tool_call_id: str = ""
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    raw_input: Any = None
    cost: _Cost | None = None
    meta: _Meta | None = field(default=None, name="_meta")

    @property
    def text(self) -> str:
        parts = self.content if isinstance(self.content, list) else [self.content]
        return "\n".join((part.content or part).text for part in parts if part)

    @property
    def said(self) -> str:
        return self.text if self.session_update == "agent_message_chunk" else ""


class Event(Struct, rename="camel"):
    type: str
    session: str = ""
    agent: str = ""
    update: Update | None = None
    own: bool = True
    """The update is the session's own, and not a subagent's."""
    call: str = ""
    title: str | None = None
    """The title of a call that needs permission. Some agents say nowhere else what it is."""
    refusal: str | None = None
    stop_reason: str = ""
    usage: _Tokens | None = None
    meta: Any = field(default=None, name="_meta")
    code: int | None = None
    message: str = ""


EVENTS = msgspec.json.Decoder(Event)


def _failure_named(text: str, code: int | None = None) -> Failure:
    named = (cause for cause, mark in _CAUSES if re.search(mark, f"{code} {text}", re.I))
    return Failure(
        cause=next(named, Cause.AUTHENTICATION if code == _LOGIN_NEEDED else Cause.ERROR_CRASH), detail=text[:1000]
    )


class AcpStream(Stream):
    def __init__(self, log: Path, resumes: Session | None) -> None:
        super().__init__()
        self._tail = Tail(log, EVENTS, self._take)
        self._resuming = resumes is not None
        self._earlier_cost_usd = resumes.usage.cost_usd if resumes else 0
        self._session: str | None = None
        self._agent = self._message = self._last_piece = ""
        self._speaking = self._finished = self._worked = self._replied = self._went_on = False
        self._failure: Failure | None = None
        self._open_calls: dict[str, str] = {}
        self._refused_calls: set[str] = set()
        self._last_refusal: str | None = None
        self._open_at_refusal: set[str] = set()
        self._by_request: Usage | None = None
        self._of_turn: Usage | None = None
        self._cost_usd = 0.0

    def _read(self, environment: Mapping[str, str], over: bool, exit_code: int | None) -> Reading:
        self._tail.advance(over=over)
        return Reading(
            finished=self._finished,
            failure=self._failure,
            message=self._message,
            usage=self._usage(),
            replied=self._replied,
            session=self._session,
        )

    def _is(self, agents: str) -> bool:
        return bool(re.search(agents, self._agent, re.I))

    def _usage(self) -> Usage | None:
        usage = max(filter(None, (self._of_turn, self._by_request)), key=lambda each: each.tokens, default=NOTHING)
        whole = usage is self._of_turn and self._is(_COUNT_WHOLE_TURN)
        cost_usd = round(max(0, self._cost_usd - self._earlier_cost_usd), 6)
        usage = replace(usage, estimated=0 if whole else usage.tokens, cost_usd=cost_usd)
        return usage if usage.tokens or cost_usd else None

    def _take(self, event: Event) -> None:
        if event.update:
            self._take_update(event.update, own=event.own)
        elif event.type == "session":
            self._session, self._agent = session_id(event.session), event.agent
        elif event.type == "permission" and event.refusal:
            self._refused_calls.add(event.call)
            self._last_refusal, self._open_at_refusal, self._went_on = event.refusal, set(self._open_calls), False
        elif event.type == "error" and self._resuming and not self._session:
            # Whatever its words suggest, waiting may not bring the session back. A cold start will show the cause.
            self._failure = Failure(cause=Cause.RESUME_FAILED, detail=event.message[:1000])
        elif event.type == "error":
            self._finished, self._failure = False, _failure_named(event.message, event.code)
        elif event.type == "result":
            in_all = _over_models(event.meta) if self._is(_CLAUDE) else None
            self._of_turn = in_all or (event.usage and event.usage.usage(self._agent))
            self._failure = self._failure_at(event.stop_reason)
            self._finished = self._failure is None

    def _take_update(self, update: Update, *, own: bool) -> None:
        if update.meta and update.meta.usage:
            self._by_request = (self._by_request or NOTHING).plus(update.meta.usage.usage(self._agent))
        if own and update.cost and update.cost.currency == "USD":
            if update.cost.amount < self._earlier_cost_usd or self._is(_CLAUDE):
                self._earlier_cost_usd = 0  # This agent counts from the resume, and not from the session's start.
            self._cost_usd = update.cost.amount
        if own and update.said:
            self._message = ((self._message if self._speaking else "") + update.said)[-MESSAGE_MAX:]
            self._speaking, self._last_piece = True, update.said
            self._replied |= not self._message.lstrip().startswith(_ERROR_AS_MESSAGE)
        elif update.tool_call_id:
            self._take_call(update)

    def _take_call(self, update: Update) -> None:
        call, self._speaking, self._last_piece = update.tool_call_id, False, ""
        self._replied = True
        if update.status in ("completed", "failed"):
            self._open_calls.pop(call, None)
        elif update.session_update == "tool_call":
            self._open_calls[call] = update.title or call
        if update.status == "completed" and call not in self._refused_calls:
            self._worked = True
            self._went_on |= call not in self._open_at_refusal

    def _stopped_at_refusal(self) -> bool:
        """The other calls of the same reply may still finish, so from some agents only more words prove otherwise."""
        return bool(self._last_refusal) and not (self._went_on and (self._speaking or not self._is(_END_AT_REFUSAL)))

    def _failure_at(self, stop_reason: str) -> Failure | None:
        if stop_reason == "cancelled":
            return Failure(cause=Cause.PROCESS_GONE, detail="its turn was cancelled")
        if stop_reason != "end_turn":
            return Failure(cause=Cause.GAVE_UP, detail=f"its turn ended with {stop_reason[:50]}")
        if self._last_piece.startswith(_ERROR_AS_MESSAGE) and self._is("copilot"):
            return _failure_named(self._last_piece)
        if self._stopped_at_refusal():
            return Failure(
                cause=Cause.UNFINISHED, detail=f"it stopped at a refused tool call. {self._last_refusal}"[:1000]
            )
        if unended := [title for call, title in self._open_calls.items() if call not in self._refused_calls]:
            return Failure(
                cause=Cause.UNFINISHED, detail=f"its turn ended in the middle of a tool call: {unended[0][:200]}"
            )
        if not (self._worked or self._usage()):
            if self._message.lstrip().startswith(_ERROR_AS_MESSAGE):
                return _failure_named(self._message)
            if not self._message.strip():
                return Failure(cause=Cause.GAVE_UP, detail="its turn ended with no word and no tool call")
        return None
