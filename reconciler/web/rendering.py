"""Turns a page's values into HTML. Every value is escaped, and made printable, on its way in."""

import base64
import hashlib
import shlex
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from jinja2.runtime import Context
from markupsafe import Markup
from starlette.responses import HTMLResponse

from reconciler.config.guards.text import count, duration, one_line, printable, revealed, shortened
from reconciler.core.reason import NO_REASON, Reason, cause_in_words
from reconciler.core.wording import PASSAGES, is_rejection, state_in_words
from reconciler.tasks.model.usage import dollars

_TEMPLATES = Path(__file__).with_name("templates")
_TONES = {
    **dict.fromkeys(("done", "succeeded", "passed", "completion"), "good"),
    **dict.fromkeys(("failed", "escalated", "quarantined", "quarantining", "invalid"), "bad"),
    **dict.fromkeys(("failure", "escalation", "quarantine", "timeout", "death", "problem"), "bad"),
    **dict.fromkeys(("awaiting_approval", "awaiting_merge", "waiting", "diagnosing", "stopping", "draining"), "ask"),
    **dict.fromkeys(("killing", "reverting", "gate", "question", "pull_request", "taken", "awaiting_input"), "ask"),
    **dict.fromkeys(("approval", "budget", "usage_limit", "warning", "promise", "resting", "blocked"), "ask"),
    **dict.fromkeys(("pending", "queued", "in_line", "awaiting_dependency", "idle"), "idle"),
    **dict.fromkeys(("skipped", "cancelled", "dropped", "rejected", "rejection"), "off"),
}
_SIGNS = {"good": "✓", "bad": "✕", "ask": "◆", "idle": "○", "off": "\N{EN DASH}", "busy": "●"}

# The sign-in page is shown to those who may not fetch our style sheet.
_SIGN_IN_STYLE = (_TEMPLATES / "sign_in.css").read_text()
SIGN_IN_STYLE_HASH = "sha256-" + base64.b64encode(hashlib.sha256(_SIGN_IN_STYLE.encode()).digest()).decode()


def tone(state: str, reason: Reason = NO_REASON) -> str:
    """Which of six colours, each with its own sign, stands for a state or a notice's topic."""
    return "off" if is_rejection(state, reason) else _TONES.get(state.replace(" ", "_"), "busy")


def _short(number: float) -> str:
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number:g}"


@jinja2.pass_context
def _local(context: Context, at: float, layout: str = "%b %-d, %H:%M") -> str:
    return f"{datetime.fromtimestamp(at, context['zone']):{layout}}"


@jinja2.pass_context
def _ago(context: Context, at: float) -> str:
    seconds = context["now"] - at
    return "just now" if seconds < 60 else "1m ago" if seconds < 120 else f"{duration(seconds)} ago"


def _as_text(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_TEMPLATES),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_FILTERS: dict[str, Any] = {
    "ago": _ago,
    "cause_in_words": cause_in_words,
    "command": shlex.join,
    "commas": "{:,}".format,
    "counted": count,
    "dollars": dollars,
    "duration": duration,
    "in_words": state_in_words,
    "local": _local,
    "one_line": one_line,
    "revealed": revealed,
    "short": _short,
    "shortened": shortened,
    "sign": _SIGNS.get,
    "tone": tone,
}
_environment.filters.update(_FILTERS)
_CONSTANTS: dict[str, Any] = {"sign_in_style": Markup(_SIGN_IN_STYLE), "passages": PASSAGES}


def render(template: str, values: dict[str, Any], *, status: int = 200) -> HTMLResponse:
    page = _environment.get_template(f"{template}.html").render(values, **_CONSTANTS)
    return HTMLResponse(page, status)
