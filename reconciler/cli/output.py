"""Everything that is printed goes through here, so that other people's text cannot drive the terminal."""

import contextlib
import json
import os
import sys
from collections.abc import Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from reconciler.config.guards.text import printable

if TYPE_CHECKING:
    from reconciler.core.reason import Reason

Span = str | tuple[str, str]
"""Text, alone or with a style in rich's notation."""

_AT_WORK_EVERY_S = 1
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


def _render(span: Span, coloured: bool) -> str:
    text, style = (span, "") if isinstance(span, str) else span
    if not (style and coloured):
        return printable(text)
    from rich.style import Style

    return Style.parse(style).render(printable(text))


def _line(spans: Iterable[Span], stream: TextIO) -> str:
    coloured = _coloured(stream)
    return "".join([_render(span, coloured) for span in spans])


def say(*spans: Span, end: str = "\n") -> None:
    print(_line(spans, sys.stdout), end=end, flush=not end)


def say_lines(lines: Iterable[Span]) -> None:
    coloured = _coloured(sys.stdout)
    print("".join([f"{_render(line, coloured)}\n" for line in lines]), end="")


@contextlib.contextmanager
def at_work(what: str) -> Generator[None]:
    """If the block takes a while, a terminal shows what it does and for how long, until it ends."""
    if not sys.stderr.isatty():
        yield
        return
    import threading

    def show() -> None:
        seconds = 0
        while not ended.wait(_AT_WORK_EVERY_S):
            seconds += _AT_WORK_EVERY_S
            print(f"\r{what}… {seconds:.0f}s", end="", file=sys.stderr, flush=True)
        print("\r\x1b[K" if seconds else "", end="", file=sys.stderr, flush=True)

    ended, showing = threading.Event(), threading.Thread(target=show)
    showing.start()
    try:
        yield
    finally:
        ended.set()
        showing.join()


def complain(*spans: Span) -> None:
    print(_line(spans, sys.stderr), file=sys.stderr)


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
    table, coloured = list(rows), _coloured(sys.stdout)
    *aligned, last = zip(*table, strict=True) if table else [()]
    cells = [*(_padded(column, coloured) for column in aligned), [_render(span, coloured) for span in last]]
    print(end="".join([f"{indent}{''.join(row)}\n" for row in zip(*cells, strict=True)]))


def _padded(column: Sequence[Span], coloured: bool) -> list[str]:
    """A long column has few different values, so each is rendered once."""
    widths = {span: _width(span) for span in set(column)}
    room = widest + 2 if (widest := max(widths.values())) else 0
    rendered = {span: _render(span, coloured) + " " * (room - width) for span, width in widths.items()}
    return [rendered[span] for span in column]


def section(title: str, rows: Sequence[Sequence[Span]]) -> None:
    if rows:
        say((title, "bold"))
        columns(rows, "  ")
        say()
