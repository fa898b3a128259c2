"""Reads what Claude Code and Codex say of a subscription's usage windows.

Each is decoded apart from the event that holds it, so that a release which changes its shape costs us the windows, and
not the event's tokens or its failure.
"""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from reconciler.core.workspace import UsageWindow

_Word = Annotated[str, Meta(pattern=r"^[\w.-]{1,40}$")]
_CLAUDES_SHARED = {"five_hour": "five-hour", "seven_day": "weekly"}
_CODEX_LENGTHS = {300: "five-hour", 1440: "daily", 10080: "weekly"}


class _ClaudeWindow(Struct, rename="camel"):
    utilization: float | None = None
    """From 0 to 1."""
    resets_at: float | None = None


class _ClaudeLimits(_ClaudeWindow, rename="camel"):
    """Its own figures are those of the window that `rate_limit_type` names."""

    status: str = ""
    rate_limit_type: _Word | None = None
    unified_windows: dict[_Word, _ClaudeWindow | None] | None = None


class _CodexWindow(Struct):
    used_percent: float
    window_minutes: Annotated[int, Meta(gt=0, lt=10**6)] | None = None
    resets_at: float | None = None


class _CodexLimits(Struct):
    limit_id: _Word | None = None
    primary: _CodexWindow | None = None
    secondary: _CodexWindow | None = None


def _window(name: str, percent: float, resets_at: float, *, is_for_model: bool) -> UsageWindow:
    used = round(min(100, max(0, percent)), 1)
    return UsageWindow(name=name, used_percent=used, resets_at=resets_at, is_for_model=is_for_model)


def claudes_windows(rate_limit_info: Any) -> list[UsageWindow]:
    """Those in a `rate_limit_event`. Paid use beyond the subscription is no window."""
    with suppress(msgspec.ValidationError):
        limits = msgspec.convert(rate_limit_info, _ClaudeLimits)
        named = _ClaudeWindow(1 if limits.status == "rejected" else limits.utilization, limits.resets_at)
        return [
            _window(
                _CLAUDES_SHARED.get(name) or name.replace("seven_day", "weekly").replace("_", " "),
                100 * window.utilization,
                window.resets_at,
                is_for_model=name not in _CLAUDES_SHARED,
            )
            for name, window in (*(limits.unified_windows or {}).items(), (limits.rate_limit_type, named))
            if name and name != "overage" and window and window.utilization is not None and window.resets_at
        ]
    return []


def codex_windows(rate_limits: Any) -> list[UsageWindow]:
    """Those in a `token_count` event of a session file. Which of the two is the short one depends on the plan."""
    with suppress(msgspec.ValidationError):
        limits = msgspec.convert(rate_limits, _CodexLimits)
        owner = "" if limits.limit_id in (None, "codex") else f"{limits.limit_id} "
        return [
            _window(owner + _length_of(window, place), window.used_percent, window.resets_at, is_for_model=bool(owner))
            for place, window in (("primary", limits.primary), ("secondary", limits.secondary))
            if window and window.resets_at
        ]
    return []


def _length_of(window: _CodexWindow, place: str) -> str:
    minutes = window.window_minutes
    return place if minutes is None else _CODEX_LENGTHS.get(minutes, f"{minutes}-minute")
