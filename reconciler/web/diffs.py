"""Splits git's unified diff into files and numbered lines."""

import re
from dataclasses import dataclass, field

from reconciler.config.guards.text import revealed

LINES_MAX = 5000
_LINE_CHARS_MAX = 2000
_CUT_NOTE = "["  # How `task_diff` says that it stopped. No line of git's own begins so.
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_NOTES = ("new file", "deleted file", "old mode", "new mode", "rename from", "copy from", "Binary files")


@dataclass(frozen=True)
class Line:
    kind: str
    """add, remove, same or hunk."""
    text: str
    old: int | None = None
    new: int | None = None


@dataclass
class File:
    name: str
    notes: list[str] = field(default_factory=list[str])
    lines: list[Line] = field(default_factory=list[Line])
    added: int = 0
    removed: int = 0
    cut: bool = False
    """Some of it is not in `lines`."""


def parse_diff(diff: str) -> list[File]:
    """Every file is listed and counted, but only the first LINES_MAX lines are kept."""
    files: list[File] = []
    old = new = kept = 0
    heading, in_hunks = "", False
    for text in diff.removesuffix("\n").split("\n"):
        if text.startswith("diff --git "):
            if text != heading:  # A file that becomes a link is two patches under one heading.
                files.append(File(_name(text.removeprefix("diff --git "))))
            heading, in_hunks = text, False
            continue
        if not files:
            continue
        file = files[-1]
        if hunk := _HUNK.match(text):
            old, new, in_hunks = int(hunk[1]), int(hunk[2]), True
        elif not in_hunks:
            _read_header(file, text)
            continue
        kind = "hunk" if hunk else {"+": "add", "-": "remove", " ": "same"}.get(text[:1], "hunk")
        in_old, in_new = kind in ("remove", "same"), kind in ("add", "same")
        file.added += kind == "add"
        file.removed += kind == "remove"
        file.cut |= kept >= LINES_MAX or len(text) > _LINE_CHARS_MAX or text.startswith(_CUT_NOTE)
        if kept < LINES_MAX:
            shown = revealed(text[:_LINE_CHARS_MAX]) + "…" * (len(text) > _LINE_CHARS_MAX)
            file.lines.append(Line(kind, shown, old if in_old else None, new if in_new else None))
            kept += 1
        old, new = old + in_old, new + in_new
    return files


def _name(both: str) -> str:
    """From `a/NAME b/NAME`. Where the two differ, a later header line gives the new name."""
    return _unquoted(both[len(both) // 2 + 1 :]).removeprefix("b/")


def _read_header(file: File, text: str) -> None:
    if text.startswith(("rename to ", "copy to ")):
        file.name = _unquoted(text.split(" ", 2)[2])
    elif text.startswith(_NOTES):
        file.notes.append("binary file" if text.startswith("Binary") else revealed(text).removesuffix(" mode 100644"))


def _unquoted(name: str) -> str:
    if name.startswith('"') and name.endswith('"'):
        name = name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
    return revealed(name).replace("\n", "⟨U+000A⟩")
