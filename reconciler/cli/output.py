"""Everything that is printed goes through here, so that other people's text cannot drive the terminal."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from reconciler.config.guards.text import printable

if TYPE_CHECKING:
    from reconciler.core.reason import Reason

Span = str | tuple[str, str]
"""Text, alone or with a style in rich's notation."""

_STATE_STYLES = {
    **dict.fromkeys(("done", "succeeded", "passed"), "green"),
    **dict.fromkeys(("failed", "escalated", "quarantined", "quarantining", "invalid"), "red"),
    **dict.fromkeys(("awaiting_approval", "awaiting_input", "taken", "awaiting_merge", "blocked", "waiting"), "yellow"),
    **dict.fromkeys(("diagnosing", "stopping", "draining", "killing"), "yellow"),
    **dict.fromkeys(("pending", "queued", "skipped", "cancelled", "dropped"), "dim"),
}


def state_style(state: str) -> str:
    return _STATE_STYLES.get(state, "cyan")


def styled_state(state: str) -> Span:
    return state, state_style(state)


def spoken_state(state: str, reason: "Reason") -> Span:
    """In a report, where the machines' own names for their passing states would tell a person nothing."""
    from reconciler.core.wording import is_rejection, spoken

    return spoken(state, reason), "dim" if is_rejection(state, reason) else state_style(state)


def _coloured(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and (stream.isatty() or bool(os.environ.get("FORCE_COLOR")))


def _render(span: Span, stream: TextIO) -> str:
    text, style = (span, "") if isinstance(span, str) else span
    if not (style and _coloured(stream)):
        return printable(text)
    from rich.style import Style

    return Style.parse(style).render(printable(text))


def say(*spans: Span, end: str = "\n") -> None:
    print("".join(_render(span, sys.stdout) for span in spans), end=end, flush=not end)


def complain(*spans: Span) -> None:
    print("".join(_render(span, sys.stderr) for span in spans), file=sys.stderr)


def print_json(document: Any) -> None:
    from reconciler.api.documents import as_document

    text = json.dumps(as_document(document), indent=2, ensure_ascii=False)
    print(text if printable(text) == text else json.dumps(json.loads(text), indent=2))


def _width(span: Span) -> int:
    text = span if isinstance(span, str) else span[0]
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def columns(rows: Iterable[Sequence[Span]], indent: str = "") -> None:
    """Align all but the last column. Nothing is wrapped or cut, so that lines can be searched."""
    table = list(rows)
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    for row in table:
        spans: list[Span] = [indent]
        for span, width in zip(row[:-1], widths, strict=False):
            spans += [span, " " * (width - _width(span) + 2) if width else ""]
        say(*spans, row[-1])


def section(title: str, rows: Sequence[Sequence[Span]]) -> None:
    if rows:
        say((title, "bold"))
        columns(rows, "  ")
        say()
