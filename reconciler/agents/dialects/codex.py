"""Codex, as `codex exec --json`."""

import contextlib
import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reconciler.agents.attempt_spec import AttemptPaths, AttemptSpec
from reconciler.agents.dialects import Dialect
from reconciler.agents.environment import home_of
from reconciler.agents.narration import call, events, note, output, said
from reconciler.agents.stream import MESSAGE_MAX, Reading, Stream, Tail
from reconciler.model.report import Failure
from reconciler.model.usage import Usage

# A failed turn has no code, only a message. That is the CLI's own, and nothing that the model says gets into it.
_CAUSES = {
    "context_limit": r"ran out of room|context.(?:window|length)",
    "authentication": r"status:? 40[13]\b|^Missing environment variable|(?:access|refresh) token|sign in again",
    "usage_limit": r"usage limit|rate limit|quota exceeded|out of credits|status:? 429\b",
}
_RESET = r"try again at (?:(\w{3} \d{1,2})[a-z]{2}, (\d{4}) )?(\d{1,2}:\d\d [AP]M)"
_OWN_SANDBOX = ("-s", "--sandbox", "--dangerously-bypass-approvals-and-sandbox", "--yolo", "--approve-for-me")


class _Tokens(Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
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


class _SessionEvent(Struct):
    payload: _Payload


_EVENTS, _SESSION_EVENTS = msgspec.json.Decoder(_Event), msgspec.json.Decoder(_SessionEvent)


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home_of(env) / ".codex")


def _reset_time(message: str, said_at: float) -> float | None:
    """It gives local time, to the minute, and leaves out the date when that is today's."""
    if found := re.search(_RESET, message):
        day = f"{found[1]} {found[2]}" if found[1] else f"{datetime.fromtimestamp(said_at):%b %d %Y}"
        with contextlib.suppress(ValueError):
            return datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").timestamp() + 60
    return None


class _CodexStream(Stream):
    def __init__(self, log: Path) -> None:
        super().__init__()
        self._tail = Tail(log, _EVENTS, self._take)
        self._session: Tail[_SessionEvent] | None = None
        self._thread = self._message = ""
        self._finished = False
        self._failure: Failure | None = None
        self._usage: Usage | None = None

    def _read(self, environment: Mapping[str, str], over: bool, exit_code: int | None) -> Reading:
        self._tail.advance(over=over)
        # Its events give the usage only after a turn that succeeded. Its session file has it all along.
        if self._thread and not self._finished:
            pattern = f"sessions/*/*/*/rollout-*-{glob.escape(self._thread)}.jsonl"
            if not self._session and (path := next(_home(environment).glob(pattern), None)):
                self._session = Tail(path, _SESSION_EVENTS, self._take_from_session)
            if self._session:
                self._session.advance(over=over)
        return Reading(finished=self._finished, failure=self._failure, message=self._message, usage=self._usage)

    def _take(self, event: _Event) -> None:
        if event.type == "thread.started" and "/" not in event.thread_id:
            self._thread = event.thread_id
        elif event.type == "turn.started":
            self._finished, self._failure = False, None
        elif event.type == "item.completed" and event.item and event.item.type == "agent_message":
            self._message = event.item.text[-MESSAGE_MAX:]
        elif event.type == "turn.completed":
            self._finished, self._failure = True, None
            self._count(event.usage)
        elif event.type == "turn.failed":  # An `error` event is not the end: it may be followed by a retry.
            self._finished, message = False, (event.error.message if event.error else "")[:1000]
            cause = next((cause for cause, mark in _CAUSES.items() if re.search(mark, message, re.I)), "error_crash")
            self._failure = Failure(cause=cause, detail=message, resets_at=_reset_time(message, self._tail.changed_at))

    def _take_from_session(self, event: _SessionEvent) -> None:
        self._count(event.payload.info and event.payload.info.total_token_usage)

    def _count(self, total: _Tokens | None) -> None:
        """Totals are cumulative, and the one after a context error is zeroed. Input includes what was cached."""
        if total:
            tokens = max(0, total.input_tokens - total.cached_input_tokens) + total.output_tokens
            if self._usage is None or tokens >= self._usage.tokens:
                self._usage = Usage(tokens=tokens, output=total.output_tokens, cache_read=total.cached_input_tokens)


class _Codex(Dialect):
    package = "@openai/codex"
    variables = ("OPENAI_*", "CODEX_HOME", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE")

    def argv(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str], *, sandboxed: bool) -> list[str]:
        argv = [*(spec.command or ["codex"]), "exec", "--json", "--skip-git-repo-check"]
        argv += ["-c", 'approval_policy="never"']
        if not any(word.partition("=")[0] in _OWN_SANDBOX for word in spec.args):
            # Its own sandbox cannot be set up inside ours.
            argv += ["--sandbox", "danger-full-access" if sandboxed else "workspace-write"]
        if not sandboxed:
            argv += ["-c", "sandbox_workspace_write.network_access=true"]
            for folder in (paths.exchange, *spec.writable):
                argv += ["--add-dir", str(Path(folder).expanduser())]
        return [*argv, *(["--model", spec.model] if spec.model else []), *spec.args, "-"]

    def home(self, env: Mapping[str, str]) -> Path:
        return _home(env)

    def settings(self, paths: AttemptPaths, env: Mapping[str, str]) -> Iterable[Path]:
        return [_home(env) / name for name in ("config.toml", "hooks.json", "AGENTS.md", "rules")]

    def has_credentials(self, env: Mapping[str, str]) -> bool:
        return any(name.endswith("_API_KEY") for name in env) or (_home(env) / "auth.json").exists()

    def stream(self, log: Path) -> Stream:
        return _CodexStream(log)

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
