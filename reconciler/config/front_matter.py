"""Finds the YAML in a Markdown file: its front matter, and the fenced blocks that hold a scope.

Front matter is shared with other tools, and much of theirs is not valid YAML: `assignee: @kim`, or a `description` with
a colon in it. So each top-level key stands or falls by itself, and only a fault in one of our own terms is an error.
"""

import re
import textwrap
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from reconciler.config.document import Document
from reconciler.config.findings import Diagnostic, Invalid, errors_in
from reconciler.config.limits import FRONT_MATTER_KEYS_MAX, SCOPE_BLOCKS_MAX

_FRONT_MATTER = re.compile(
    r"(?P<title>(?:[ \t]*+(?:#.*+|<!--.*+)?\n)*+)[ \t]*+---[ \t]*+\n(?P<yaml>(?s:.*?))^(?:---|\.\.\.)[ \t]*+$",
    re.MULTILINE,
)
_FENCE = re.compile(r"\s*+(`{3,}+|~{3,}+)\s*+(\w*+)[^`]*+$")
_SCOPE_KEY = re.compile(r"""^[{"']{0,2}allowed_resources["']? *:""", re.MULTILINE)
_TOP_KEY = re.compile(r"""^["']?(\w[\w .-]{0,100}?)["']? *:""", re.MULTILINE)


class Loose(NamedTuple):
    """The value of a key that is not one of our terms."""

    value: Any
    line: int


class Split(NamedTuple):
    body: str
    parts: list[Document]
    others: dict[str, Loose]


def split(text: str, name: str, terms: Collection[str]) -> Split:
    """The prompt, the YAML from wherever it stands, and the keys that are not among `terms`."""
    blocks = [(line, block) for line, block in _fenced_yaml(text) if _SCOPE_KEY.search(block)]
    if len(blocks) > SCOPE_BLOCKS_MAX:
        message = f"allowed_resources is in more than {SCOPE_BLOCKS_MAX} blocks; keep one"
        raise Invalid([Diagnostic(name, blocks[-1][0], None, "limit", "error", message)])
    parts = [Document(block, name, line) for line, block in blocks]
    body, front, others = text, _FRONT_MATTER.match(text), dict[str, Loose]()
    # Under a title, two rules may as well be two lines across the page.
    if front and (not front["title"].strip() or _SCOPE_KEY.search(front["yaml"])):
        part, others = _read(front["yaml"], name, text.count("\n", 0, front.start("yaml")) + 1, terms)
        parts.insert(0, part)
        is_prose = not part.top_keys and (part.data is not None or not _TOP_KEY.match(front["yaml"].lstrip()))
        if not (is_prose and re.search(r"^[^#\n]*\w", front["yaml"], re.MULTILINE)):
            body = front["title"] + text[front.end() :]
    for part in parts:
        for key in part.top_keys:
            if key not in terms:
                others.setdefault(key, Loose(part.data[key], part.lines_of((key,)).start))
    return Split(body.strip(), parts, others)


def _read(yaml: str, name: str, first_line: int, terms: Collection[str]) -> tuple[Document, dict[str, Loose]]:
    """The front matter without the faulty entries of other tools, and those entries as plain text."""
    try:
        if not (whole := Document(yaml, name, first_line)).findings:
            return whole, {}
    except Invalid:
        whole = None
    words = "|".join(terms)
    names_a_term = re.compile(rf"""(?:^\s*+|[{{,]\s*+)["']?(?:{words})["']? *:""", re.MULTILINE).search
    starts = [0, *(key.start() for key in _TOP_KEY.finditer(yaml) if key.start()), len(yaml)]
    if len(starts) > FRONT_MATTER_KEYS_MAX:
        message = f"the front matter has faults, and is past the limit of {FRONT_MATTER_KEYS_MAX:,} keys"
        raise Invalid([Diagnostic(name, first_line, None, "limit", "error", message)])
    kept, others, line = list[str](), dict[str, Loose](), first_line
    for start, end in pairwise(starts):
        entry, key = yaml[start:end], _TOP_KEY.match(yaml, start, end)
        alone = _sound(entry, name)
        # A faulty entry may have swallowed a term of ours that was indented by mistake.
        is_ours = (key and key[1] in terms) or ((alone is None or not key) and names_a_term(entry))
        if key and not is_ours:
            value = alone.data[key[1]] if alone and key[1] in alone.top_keys else _as_text(yaml[key.end() : end])
            others.setdefault(key[1], Loose(value, line))
        holds_anchor = alone is not None and re.search(r"[:-] +&\w", entry)
        kept.append(entry if is_ours or holds_anchor else "\n" * entry.count("\n"))
        line += entry.count("\n")
    return Document("".join(kept), name, first_line), others


def _sound(entry: str, name: str) -> Document | None:
    """A value that ends at ` #` counts as faulty, since `title: Fix #12` means all of that."""
    try:
        document = Document(entry, name)
    except Invalid:
        return None
    return None if errors_in(document.findings) or (re.search(r"\S #\d", entry) and document.findings) else document


def _as_text(value: str) -> str:
    return " ".join(value.split()).strip("\u201c\u201d")


def _fenced_yaml(text: str) -> Iterator[tuple[int, str]]:
    """Each block's first line and text. As in Markdown, the end of the file closes one."""
    lines = text.split("\n")
    for language, start, end in _fences(lines):
        if language.lower() in ("yaml", "yml", ""):
            yield start + 1, textwrap.dedent("\n".join(lines[start:end]))


def _fences(lines: list[str]) -> Iterator[tuple[str, int, int]]:
    opening, start = None, 0
    for number, line in enumerate([*lines, ""]):
        fence = _FENCE.match(line)
        if fence and not opening:
            opening, start = fence, number + 1
        elif opening and (number == len(lines) or (fence and fence[1].startswith(opening[1]) and not fence[2])):
            yield opening[2], start, number
            opening = None


def prose_lines(body: str) -> list[str]:
    """The lines that a reader sees as text: none of a fenced block or a comment, and no empty one."""
    lines = re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", body).split("\n")
    fenced = {number for _, start, end in _fences(lines) for number in range(start - 1, end + 1)}
    return [line.strip() for number, line in enumerate(lines) if number not in fenced and line.strip()]
