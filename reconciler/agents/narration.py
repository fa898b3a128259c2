"""The look of a transcript, shared by all dialects."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast

import msgspec

from reconciler.agents.stream import decoded
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import count, one_line

E = TypeVar("E")

_OUTPUT_LINES = 6
_LINE_MAX = 240
_SUBJECTS = ("command", "file_path", "notebook_path", "pattern", "path", "dir_path", "url", "query", "description")


def events(decoder: msgspec.json.Decoder[E], lines: Iterable[str]) -> Iterator[E | str]:
    """Each line's event, or else the line as it is."""
    for line in lines:
        event = decoded(decoder, line.encode(errors="replace"))
        yield line if event is None else event


def _shortened(text: str) -> str:
    # Redacted first, since half a secret is no longer recognised.
    return one_line(redact(text[: 20 * _LINE_MAX]), _LINE_MAX)


def said(text: str) -> str:
    return f"{text.rstrip()}\n" if text.strip() else ""


def note(text: str) -> str:
    return f"-- {_shortened(text)}\n"


def call(tool: str, arguments: Any) -> str:
    if isinstance(arguments, dict):
        named = cast(dict[str, Any], arguments)
        arguments = next((named[key] for key in _SUBJECTS if named.get(key)), None) or named
    text = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode() if arguments else ""
    return f"> {_shortened(f'{tool} {text}')}\n"


def output(text: str, *, failed: bool = False) -> str:
    lines = text.strip().splitlines()
    head = redact("\n".join(lines[:_OUTPUT_LINES])[: 100 * _LINE_MAX]).splitlines()
    shown = [one_line(line, _LINE_MAX) for line in head]
    if len(lines) > _OUTPUT_LINES:
        shown.append(f"({count(len(lines) - _OUTPUT_LINES, 'more line')})")
    return "".join(f"  {'!' if failed else '|'} {line}\n" for line in shown)
