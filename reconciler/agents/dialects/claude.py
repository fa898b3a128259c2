"""Claude Code, as `claude -p --output-format stream-json`."""

import json
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from reconciler import durable
from reconciler.agents.attempt_spec import AttemptPaths, AttemptSpec
from reconciler.agents.dialects import Dialect
from reconciler.agents.environment import home_of
from reconciler.agents.narration import call, events, note, output, said
from reconciler.agents.stream import MESSAGE_MAX, Reading, Stream, Tail
from reconciler.model.report import Failure
from reconciler.model.usage import NOTHING, Usage

_GUARDED_TOOLS = "Bash|Monitor|PowerShell|Write|Edit|MultiEdit|NotebookEdit"
_HOOK = "import sys; sys.path.append(sys.argv[1]); from reconciler.hooks.pre_tool_use import main; sys.exit(main([]))"
_CAUSES = {
    "usage_limit_reached": "usage_limit",
    "rate_limit": "usage_limit",
    "billing_error": "usage_limit",
    429: "usage_limit",
    "authentication_failed": "authentication",
    "no_credential": "authentication",
    401: "authentication",
    403: "authentication",
    "prompt_too_long": "context_limit",
    "blocking_limit": "context_limit",
}
# It would try ten times, for three minutes. The first refusals may be no more than a login that is being refreshed.
_REFUSED_KEYS_MAX = 3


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


class _Block(Struct):
    type: str = ""
    text: str = ""
    name: str = ""
    input: Any = None
    content: "str | list[_Block] | None" = None
    is_error: bool | None = None


class _Message(Struct):
    id: str = ""
    content: str | list[_Block] = ""
    usage: _Tokens | None = None

    @property
    def blocks(self) -> list[_Block]:
        return [_Block("text", self.content)] if isinstance(self.content, str) else self.content


class _ApiEvent(Struct):
    type: str = ""
    message: _Message | None = None
    usage: _Tokens | None = None


class _RateLimit(Struct, rename="camel"):
    status: str = ""
    resets_at: float | None = None


class _Event(Struct):
    type: str
    subtype: str = ""
    model: str | None = None
    parent_tool_use_id: str | None = None
    message: _Message | str | None = None
    event: _ApiEvent | None = None
    rate_limit_info: _RateLimit | None = None
    error: Any = None
    error_status: int | None = None
    attempt: int = 0
    # Those of a result:
    is_error: bool = False
    terminal_reason: str | None = None
    api_error: str | None = None
    api_error_status: int | None = None
    num_turns: int | None = None
    result: str | None = None
    errors: list[Any] = []
    total_cost_usd: float = 0
    usage: _Tokens | None = None
    model_usage: dict[str, _ModelTokens] | None = field(default=None, name="modelUsage")
    model_usage_since_last_result: dict[str, _ModelTokens] | None = None


_EVENTS = msgspec.json.Decoder(_Event)


def _usage(fresh: int, cache_write: int, cache_read: int, written: int, cost_usd: float = 0) -> Usage:
    tokens = fresh + cache_write + written
    return Usage(tokens=tokens, output=written, cache_write=cache_write, cache_read=cache_read, cost_usd=cost_usd)


def _over_models(models: dict[str, _ModelTokens], start: Usage = NOTHING) -> Usage:
    for tokens in models.values():
        start = start.plus(_usage(*msgspec.structs.astuple(tokens)))
    return start


class _ClaudeStream(Stream):
    def __init__(self, log: Path) -> None:
        super().__init__()
        self._tail = Tail(log, _EVENTS, self._take)
        self._replies: dict[str, tuple[int, ...]] = {}
        self._open_replies: dict[str | None, str] = {}
        self._live: Usage | None = None
        self._settled: Usage | None = None
        self._finished, self._message = False, ""
        self._failure: Failure | None = None
        self._api_error = ""
        self._resets_at: float | None = None
        self._calls = self._unpermitted = 0

    def _read(self, environment: Mapping[str, str], over: bool, exit_code: int | None) -> Reading:
        self._tail.advance(over=over)
        usage = self._settled or self._live
        # A result also counts subagents and compaction. The replies say more only when work went on after it.
        if self._settled and self._live and self._live.tokens > self._settled.tokens:
            usage = msgspec.structs.replace(self._live, cost_usd=self._settled.cost_usd)
        return Reading(finished=self._finished, failure=self._failure, message=self._message, usage=usage)

    def _take(self, event: _Event) -> None:
        if event.type == "result":
            self._settle(event)
            self._failure = self._failure_in(event)
            self._finished = self._failure is None
            self._message = (event.result or "")[-MESSAGE_MAX:] if self._finished and event.result else self._message
        elif event.type == "assistant" and isinstance(event.message, _Message):
            self._take_reply(event, event.message)
        elif event.event and event.event.message:
            self._open_replies[event.parent_tool_use_id] = event.event.message.id
            self._count(event.event.message.id, event.event.message.usage)
            self._finished, self._failure = False, None
        elif event.event and event.event.type == "message_delta":
            self._count(self._open_replies.get(event.parent_tool_use_id, ""), event.event.usage)
        elif limit := event.rate_limit_info:
            self._resets_at = limit.resets_at if limit.status == "rejected" else None
        elif event.subtype == "init":  # A background subagent makes it begin again after a result.
            self._finished, self._failure = False, None
        elif event.subtype == "permission_denied":
            self._unpermitted += 1
        elif event.subtype == "api_retry" and event.error_status == 401 and event.attempt >= _REFUSED_KEYS_MAX:
            self._failure = Failure(cause="authentication", detail="the API keeps refusing its credentials (HTTP 401)")

    def _take_reply(self, event: _Event, reply: _Message) -> None:
        self._api_error = event.error if isinstance(event.error, str) else ""
        if self._api_error:
            return  # The CLI's own words, not the agent's.
        self._count(reply.id or f"#{len(self._replies)}", reply.usage)
        self._calls += sum(block.type == "tool_use" for block in reply.blocks)
        if event.parent_tool_use_id is None:
            self._finished, self._failure = False, None
            text = "\n\n".join(block.text for block in reply.blocks if block.text)
            self._message = text[-MESSAGE_MAX:] or self._message

    def _count(self, reply: str, tokens: _Tokens | None) -> None:
        """Each block of a reply repeats its usage, and only its last event has all of the output."""
        if tokens is None:
            return
        before = self._replies.get(reply, (0, 0, 0, 0))
        after = self._replies[reply] = tuple(map(max, before, tokens.counts()))
        self._live = (self._live or NOTHING).plus(_usage(*after)).plus(_usage(*before), -1)

    def _settle(self, result: _Event) -> None:
        if result.model_usage_since_last_result is not None:
            self._settled = _over_models(result.model_usage_since_last_result, self._settled or NOTHING)
        elif result.model_usage:
            self._settled = msgspec.structs.replace(_over_models(result.model_usage), cost_usd=result.total_cost_usd)
        elif result.usage:
            total = (self._settled or NOTHING).plus(_usage(*result.usage.counts()))
            self._settled = msgspec.structs.replace(total, cost_usd=result.total_cost_usd)

    def _failure_in(self, result: _Event) -> Failure | None:
        detail = result.result or "; ".join(map(str, result.errors)) or result.terminal_reason or result.subtype
        detail = detail[:1000]
        # An API failure still has the subtype "success".
        if result.is_error or result.subtype.startswith("error"):
            marks = (result.api_error, result.terminal_reason, self._api_error, result.api_error_status)
            cause = next((_CAUSES[mark] for mark in marks if mark in _CAUSES), "error_crash")
            return Failure(cause=cause, detail=detail, resets_at=self._resets_at if cause == "usage_limit" else None)
        if result.terminal_reason not in (None, "completed") or (result.num_turns == 0 and not self._replies):
            return Failure(cause="error_crash", detail=f"it stopped before it had done the work: {detail}")
        if self._unpermitted and self._unpermitted >= self._calls:
            detail = "it had permission for none of its tool calls; check the team's `args` and Claude Code's settings"
            return Failure(cause="error_crash", detail=detail)
        return None


def _settings_file(paths: AttemptPaths) -> Path:
    return paths.prompt.with_suffix(".settings.json")


def _hook_settings(rules: str) -> bytes:
    # The rules are named in the command, since the repository's own settings can change the environment.
    python = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _HOOK, str(Path(__file__).parents[3])]
    hook = {
        "type": "command",
        "command": f"RECONCILE_SCOPE={shlex.quote(rules)} {shlex.join(python)} || exit 2",
        "timeout": 30,
        "onFailure": "block",
    }
    hooks = {"PreToolUse": [{"matcher": _GUARDED_TOOLS, "hooks": [hook]}]}
    # With either of these, the repository's settings could keep the hook from running.
    pinned = {"disableAllHooks": False, "env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}
    return json.dumps(pinned | {"hooks": hooks}, indent=2).encode()


class _Claude(Dialect):
    package = "@anthropic-ai/claude-code"
    # Not CLAUDE_CODE_*: a session that runs us has put its own state there, and one of them turns hooks off.
    variables = (
        *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "API_TIMEOUT_MS", "DISABLE_*"),
        *("CLAUDE_CODE_DISABLE_*", "CLAUDE_CODE_MAX_*", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*"),
    )

    def argv(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str], *, sandboxed: bool) -> list[str]:
        argv = [*(spec.command or ["claude"]), "-p", "--output-format", "stream-json", "--verbose"]
        argv += ["--include-partial-messages"]  # Only these events carry the output tokens while it runs.
        argv += ["--allowedTools", "Bash,WebFetch,WebSearch", "--add-dir", str(paths.exchange)]
        # Work that is put off, or done in another tree, would never be collected.
        argv += ["--disallowedTools", "CronCreate,ScheduleWakeup,EnterWorktree"]
        if rules := env.get("RECONCILE_SCOPE"):
            durable.replace(_settings_file(paths), _hook_settings(rules))
            argv += ["--settings", str(_settings_file(paths))]
        # Its `commands` may leave it no way to read a variable.
        argv += ["--append-system-prompt", f"$RECONCILE_RESULT is {paths.result}"]
        argv += ["--permission-mode", "acceptEdits", *(["--model", spec.model] if spec.model else [])]
        return [*argv, *spec.args]

    def home(self, env: Mapping[str, str]) -> Path:
        return Path(env.get("CLAUDE_CONFIG_DIR") or home_of(env) / ".claude")

    def settings(self, paths: AttemptPaths, env: Mapping[str, str]) -> Iterable[Path]:
        names = ("settings.json", "CLAUDE.md", "hooks", "agents", "commands", "skills", "plugins")
        return [_settings_file(paths), *(self.home(env) / name for name in names)]

    def has_credentials(self, env: Mapping[str, str]) -> bool:
        names = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_")
        return any(name.startswith(names) for name in env) or (self.home(env) / ".credentials.json").exists()

    def stream(self, log: Path) -> Stream:
        return _ClaudeStream(log)

    def narrate(self, lines: Iterable[str]) -> Iterator[str]:
        for event in events(_EVENTS, lines):
            if isinstance(event, str):
                yield event
            elif event.type == "result":
                ending = "failed" if event.is_error else "finished"
                why = "".join(f"; {error}" for error in event.errors)
                yield note(f"{ending} ({event.terminal_reason or event.subtype}), ${event.total_cost_usd:.2f}{why}")
            elif isinstance(event.message, _Message):
                yield from (_narrate_block(event, block) for block in event.message.blocks)
            elif event.subtype == "init":
                yield note(f"started, with {event.model}")
            elif event.subtype == "api_retry":
                yield note(f"the API failed ({event.error_status or event.error}); retry {event.attempt}")
            elif event.subtype == "compact_boundary":
                yield note("the context was compacted")


def _narrate_block(event: _Event, block: _Block) -> str:
    if block.type == "tool_use":
        return call(block.name, block.input)
    if block.type == "tool_result":
        text = "\n".join(part.text for part in block.content) if isinstance(block.content, list) else block.content
        return output(text or "", failed=bool(block.is_error))
    return said(block.text) if event.type == "assistant" else ""


DIALECT = _Claude()
