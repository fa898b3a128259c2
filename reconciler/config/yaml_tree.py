"""Builds a tree from YAML's events, with every scalar left as text, and stops at the first limit that is passed."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

from reconciler.config.findings import Severity
from reconciler.config.limits import EXPANDED_CHARACTERS_MAX, EXPANDED_VALUES_MAX, NESTING_MAX, STEPS_MAX

_NULLS = ("", "~", "null", "Null", "NULL")
_OPENING_QUOTES, _CLOSING_QUOTES = "\u201c\u2018", "\u201d\u2019"
_IN_CURLY_QUOTES = re.compile(f"[{_OPENING_QUOTES}][^{_OPENING_QUOTES}]*[{_CLOSING_QUOTES}]")
_TOO_DEEP = f"nested deeper than the limit of {NESTING_MAX} levels"
_ODD_SPACE = re.compile(r"^[ -]*+(?:\w++:)?[\xa0\u3000]", re.MULTILINE)
_PLAIN_SPACES = "not valid YAML: there is a no-break or full-width space here; YAML needs plain spaces"
_STAR = '; a value that starts with * needs quotes, as in "*/5 * * * *" or "*.py"'
_CUT_OFF = re.compile(r" #([^\s#])")


class Node(NamedTuple):
    value: Any
    """Text, or a list or dict of values. Aliases share theirs."""
    line: int
    last_line: int
    children: "dict[str | int, Node] | None" = None
    """Those of a mapping start on the line of their key."""
    style: str = ""
    height: int = 0


class Unparsable(Exception):
    def __init__(self, line: int, rule: str, message: str) -> None:
        self.line, self.rule, self.message = line, rule, message


Remark = Callable[[int, str, str, Severity], None]


def build_tree(text: str, first_line: int, remark: Remark) -> Node | None:
    """None for an empty text. Problems that do not stop the reading go to `remark`."""
    try:
        return _Builder(text, first_line, remark).root()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        if odd := _ODD_SPACE.search(text):  # It reads as text, so the error shows some lines further on.
            line = text.count("\n", 0, odd.start())
            raise Unparsable(line + first_line, "yaml", _PLAIN_SPACES) from None
        if "nesting depth" in (error.problem or ""):  # libyaml reads ahead, and may get there first.
            raise Unparsable(line + first_line, "limit", _TOO_DEEP) from None
        raise Unparsable(line + first_line, "yaml", f"not valid YAML: {_explain(error, text, first_line)}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        message = "not valid YAML: it holds a control character; remove it, and save the file as UTF-8"
        raise Unparsable(line + first_line, "yaml", message) from None


def _explain(error: yaml.MarkedYAMLError, text: str, first_line: int) -> str:
    lines = text.split("\n")
    marks = filter(None, (error.context_mark, error.problem_mark))
    around = [line for mark in marks for line in lines[mark.line : mark.line + 1]]
    message = ", ".join(filter(None, [error.context, error.problem]))
    if error.context_mark and error.problem_mark and error.context_mark.line != error.problem_mark.line:
        message += f" (it began on line {error.context_mark.line + first_line})"
    if any(re.match(r"[ -]*\t", line) for line in around):
        return "a tab is used for indentation; YAML needs spaces"
    if any(line.startswith("```") for line in around):
        return "the ``` lines belong to Markdown; remove them"
    if "alias" in message:
        return message + _STAR
    if "escape" in message or "hexdecimal" in message:
        return message + "; a backslash in double quotes is an escape, so use single quotes"
    if any("{{" in line for line in around[-1:]):
        return message + "; put quotes around a value that holds {{ }}"
    if "mapping values" in message or "cannot start any token" in message:
        return message + "; check the indentation, and quote a value that holds ': ' or starts with @, % or `"
    return message + "; check the indentation, brackets and quotes"


class _Builder:
    def __init__(self, text: str, first_line: int, remark: Remark) -> None:
        self._text, self._first_line, self._remark = text, first_line, remark
        self._events: Iterator[Any] = yaml.parse(text, yaml.CBaseLoader)  # pyright: ignore[reportUnknownMemberType]
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = self._characters = 0
        """So far, with aliases expanded."""

    def root(self) -> Node | None:
        root = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and not _is_null(node := self._node(event, 0)):
                if root:
                    raise Unparsable(node.line, "yaml", "a second YAML document starts here; give it its own file")
                root = node
        return root

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + self._first_line
        values, characters = self._values, self._characters
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line, depth)
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise Unparsable(line, "yaml", "not valid here: a value that starts with ! needs quotes")
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, line)
        else:
            self._count(line, 1, 0, depth)
            node = (self._mapping if isinstance(event, yaml.MappingStartEvent) else self._sequence)(line, depth)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values, self._characters - characters
        return node

    def _count(self, line: int, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        if depth > NESTING_MAX:
            raise Unparsable(line, "limit", _TOO_DEEP)
        if self._values > EXPANDED_VALUES_MAX or self._characters > EXPANDED_CHARACTERS_MAX:
            limit = f"{EXPANDED_VALUES_MAX:,} values or {EXPANDED_CHARACTERS_MAX:,} characters"
            raise Unparsable(line, "limit", f"with aliases expanded, this is past the limit of {limit}")

    def _alias(self, name: str, line: int, depth: int) -> Node:
        if name not in self._anchors:
            raise Unparsable(line, "yaml", f"not valid YAML: this alias names no anchor that ends above it{_STAR}")
        node, values, characters = self._anchors[name]
        self._count(line, values, characters, depth + node.height - 1)
        return node._replace(line=line, last_line=line, style=node.style and '"')

    def _scalar(self, event: Any, line: int) -> Node:
        text, end = event.value, event.end_mark
        self._count(line, 1, len(text), 0)
        if not event.style and _IN_CURLY_QUOTES.fullmatch(text):
            self._remark(line, "yaml", 'curly quotes are not quotes to YAML; use " instead', "error")
        if not event.style and (cut := _CUT_OFF.match(self._text, end.index)) and (" " in text or cut[1].isdigit()):
            message = "the value ends at ' #', which starts a comment; put it in quotes to keep the rest"
            self._remark(end.line + self._first_line, "comment", message, "warning")
        last_line = end.line + self._first_line - (event.style in ("|", ">") and end.column == 0)
        return Node(text, line, last_line, None, event.style or "")

    def _members(self, depth: int, most: int) -> Iterator[Node]:
        for number, event in enumerate(self._events):
            if isinstance(event, yaml.CollectionEndEvent):
                return
            if number == most:
                line = event.start_mark.line + self._first_line
                raise Unparsable(line, "limit", f"this list or mapping is past the limit of {STEPS_MAX:,} entries")
            yield self._node(event, depth + 1)

    def _sequence(self, line: int, depth: int) -> Node:
        items = list(self._members(depth, STEPS_MAX))
        return _collection([item.value for item in items], line, dict(enumerate(items)))

    def _mapping(self, line: int, depth: int) -> Node:
        merged: dict[str | int, Node] = {}
        own: dict[str | int, Node] = {}
        members = self._members(depth, 2 * STEPS_MAX)
        for key, value in zip(members, members, strict=True):
            if key.children is not None:
                raise Unparsable(key.line, "yaml", 'a value that starts with {{ needs quotes, as in "{{ params.x }}"')
            if key.value == "<<" and not key.style:
                for name, node in _to_merge(value):
                    merged.setdefault(name, node)
            elif key.value in own:
                message = f"duplicate key '{key.value}', first set on line {own[key.value].line}; keep one of them"
                self._remark(key.line, "duplicate_key", message, "error")
            else:
                own[key.value] = value if value.line == key.line else value._replace(line=key.line)
        return mapping_of(merged | own, line)


def mapping_of(children: dict[str | int, Node], line: int) -> Node:
    return _collection({key: None if _is_null(node) else node.value for key, node in children.items()}, line, children)


def _collection(value: Any, line: int, children: dict[str | int, Node]) -> Node:
    last_line, height = line, 0
    for child in children.values():
        last_line, height = max(last_line, child.last_line), max(height, child.height)
    return Node(value, line, last_line, children, "", height + 1)


def _to_merge(node: Node) -> Iterator[tuple[str | int, Node]]:
    for source in (node.children or {}).values() if isinstance(node.value, list) else [node]:
        if not isinstance(source.value, dict):
            raise Unparsable(node.line, "yaml", "<< takes a mapping, or a list of mappings")
        yield from (source.children or {}).items()


def _is_null(node: Node) -> bool:
    return not node.style and node.value in _NULLS
