"""Reads the JSON in which a worker reports, the way workers write it."""

import codecs
import hashlib
import re
from collections.abc import Iterable
from typing import Any, cast

import msgspec

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line, printable, shortened
from reconciler.process.launcher import RESULT_BYTES_MAX
from reconciler.tasks.model.report import Report

_SUMMARY_MAX = 4000
_QUESTION_MAX = 20_000
_ENTRIES_MAX = 100
_OK = ("ok", "success", "succeeded", "done", "completed", "pass", "passed")
_FAILED = ("failed", "fail", "failure", "error", "rejected")
_ASKING = ("needs_input", "needs-input", "needs input", "needs_decision", "blocked")
_OPTIONS_MAX = 20


class _Written(msgspec.Struct):
    status: str | None = None
    summary: str | list[str] | None = None
    question: str | list[str] | None = None
    options: str | list[str | int | float | bool | dict[str, Any]] | None = None
    commit_message: str | list[str] | None = None
    tokens: int | str | None = None
    cost_usd: float | str | None = None
    followups: str | list[str | dict[str, Any]] | None = None
    relay_hints: dict[str, Any] | list[str] | str | None = None
    callback_schedule_created: bool | None = None
    self_key_used: bool | None = None
    attempt: int | None = None
    schedule_id: str | int | None = None


def breaks_off(data: bytes) -> bool:
    """Whether this could be the beginning of a JSON object."""
    try:
        # It may stop within a character, or within a number.
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data).lstrip()
        if text[:1] in ("", "{"):
            msgspec.json.decode(text.rstrip("+-.eE"))
    except msgspec.DecodeError as error:
        return "truncated" in str(error)
    except (UnicodeError, RecursionError):
        pass
    return False


def parse_report(data: bytes, keys: Iterable[str] = ()) -> Report:
    """A report that cannot be understood comes back with `malformed` set. It holds none of the keys."""
    sha256 = hashlib.sha256(data).hexdigest()
    for key in keys:
        data = data.replace(key.encode(), b"[key]")
    if len(data) > RESULT_BYTES_MAX:
        return Report(sha256=sha256, malformed=f"is larger than the limit of {RESULT_BYTES_MAX // 1024:,} KiB")
    try:
        written = msgspec.json.decode(_unfenced(data.decode("utf-8-sig")), type=_Written, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        return Report(sha256=sha256, malformed=f"is not the JSON object that we expect: {one_line(str(error))}")
    word = (written.status or "").strip().lower().removesuffix(".")
    status = "ok" if word in _OK else "failed" if word in _FAILED else "needs_input" if word in _ASKING else None
    if word and not status:
        allowed = "it must be ok or failed, or needs_input with a question"
        return Report(sha256=sha256, malformed=f"has status '{_short(written.status, 40)}'; {allowed}")
    tokens = _count(written.tokens)
    if tokens is not None and not 0 <= tokens <= 10**15:
        return Report(sha256=sha256, malformed="has a number of tokens that cannot be right")
    cost_usd = _dollars(written.cost_usd)
    if cost_usd is not None and not 0 <= cost_usd <= 10**9:
        return Report(sha256=sha256, malformed="has a cost_usd that cannot be right")
    return Report(
        status=status,
        summary=_prose(written.summary),
        question=_prose(written.question, _QUESTION_MAX),
        options=tuple(dict.fromkeys(filter(None, map(_option, _as_list(written.options)[:_OPTIONS_MAX])))),
        commit_message=_prose(written.commit_message),
        tokens=tokens,
        cost_usd=cost_usd,
        followups=tuple(filter(None, map(_followup, _as_list(written.followups)[:_ENTRIES_MAX]))),
        relay_hints=tuple(_short(name, 64) for name in _true_hints(written.relay_hints)[:_ENTRIES_MAX]),
        callback_schedule_created=bool(written.callback_schedule_created),
        self_key_used=bool(written.self_key_used),
        attempt=written.attempt,
        schedule_id=None if written.schedule_id is None else _short(written.schedule_id, 64),
        sha256=sha256,
    )


def _unfenced(text: str) -> str:
    """Agents put JSON in a Markdown block out of habit."""
    fenced = re.fullmatch(r"```\w*\s(.*)```", text.strip(), re.DOTALL)
    return fenced[1] if fenced else text


def _count(tokens: int | str | None) -> int | None:
    """Text with no digit, such as "N/A", says that the worker does not know. Other odd text gives -1."""
    if not isinstance(tokens, str):
        return tokens
    if re.fullmatch(r"[0-9]{1,16}|[0-9]{1,3}(?:[,_ ][0-9]{3}){1,5}", tokens.strip()):
        return int(re.sub(r"\D", "", tokens))
    return -1 if re.search(r"\d", tokens) else None


def _dollars(cost: float | str | None) -> float | None:
    """Text is taken as by `_count`."""
    if not isinstance(cost, str):
        return cost
    if found := re.fullmatch(r"\$?([0-9]{1,10}(?:\.[0-9]{1,20})?)", cost.strip()):
        return float(found[1])
    return -1 if re.search(r"\d", cost) else None


def _prose(lines: str | list[str] | None, limit: int = _SUMMARY_MAX) -> str:
    return shortened(printable(redact("\n".join(_as_list(lines)))).strip(), limit)


def _short(value: object, limit: int) -> str:
    return one_line(redact(str(value)[: 4 * limit]), limit)


def _as_list(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else [value] if value else []


def _followup(entry: str | dict[str, Any]) -> str:
    return _short(entry if isinstance(entry, str) else entry.get("description") or entry.get("text") or entry, 1000)


def _option(entry: object) -> str:
    """The agents' own question tools give an option a label and a description."""
    if isinstance(entry, dict):
        parts = cast(dict[str, Any], entry)
        named = [str(parts[key]) for key in ("label", "text", "description") if parts.get(key)]
        return _short(": ".join(named) or parts, 500)
    return _short(entry, 500)


def _true_hints(hints: dict[str, Any] | list[str] | str | None) -> list[str]:
    if not isinstance(hints, dict):
        return _as_list(hints)
    return [name for name, value in hints.items() if value and str(value).strip().lower() not in ("false", "no", "0")]
