"""Reads YAML with every scalar left as text, so that the schema decides types, and remembers the lines."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import yaml

from reconciler.files import Unreadable, read_text
from reconciler.guards.secrets import redact
from reconciler.guards.text import one_line
from reconciler.spec.findings import Finding, Invalid, Severity
from reconciler.spec.limits import EXPANDED_CHARACTERS_MAX, EXPANDED_VALUES_MAX, FILE_BYTES_MAX, NESTING_MAX

Location = Sequence[str | int]
_NULLS = ("", "~", "null", "Null", "NULL")


def read_source(path: Path, name: str, limit_bytes: int = FILE_BYTES_MAX) -> str:
    try:
        return read_text(path, limit_bytes)
    except (FileNotFoundError, Unreadable) as error:
        problem = error if isinstance(error, Unreadable) else "does not exist"
        raise Invalid([Finding(name, 1, None, "file", "error", f"the file {problem}")]) from None


class Document:
    """One parsed YAML text, and the findings about it. Raises Invalid if the text cannot be parsed at all."""

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        self.file = file
        self.findings: list[Finding] = []
        self._first_line = first_line
        self._sizes: dict[yaml.Node, tuple[int, int, int]] = {}
        self._entries: dict[yaml.Node, dict[str, tuple[yaml.Node, yaml.Node]]] = {}
        try:
            self._root = yaml.compose(text, yaml.CBaseLoader)  # pyright: ignore[reportUnknownMemberType]
        except (yaml.YAMLError, RecursionError) as error:
            raise self._unparsable(error, text) from None
        self.data: Any = None
        if self._root is not None:
            self._measure(self._root, 0)
            self.data = self._value(self._root)

    def report(self, at: Location, rule: str, message: str, severity: Severity = "error", lines_in: int = 0) -> None:
        """Add a finding about the value at a location; `lines_in` counts from the first line of that value."""
        line = 0 if self._root is None else self._root.start_mark.line
        node = self._root
        for part in at:
            if isinstance(node, yaml.MappingNode) and part in self._mapping(node):
                key, node = self._mapping(node)[str(part)]
                line = key.start_mark.line
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = cast(yaml.Node, node.value[part])
                line = node.start_mark.line
        if lines_in and isinstance(node, yaml.ScalarNode) and node.style == "|":
            line += lines_in
        self.findings.append(self._finding(line, rule, message, severity, self._step_at(at)))

    def _step_at(self, at: Location) -> str | None:
        try:
            step = self.data["steps"][at[1]]["id"] if at[0] == "steps" else None
        except (LookupError, TypeError):
            return None
        return one_line(redact(step)) if isinstance(step, str) else None

    def _finding(
        self, line: int, rule: str, message: str, severity: Severity = "error", step: str | None = None
    ) -> Finding:
        return Finding(self.file, line + self._first_line, step, rule, severity, one_line(redact(message), 2000))

    def _refusal(self, node: yaml.Node, rule: str, message: str) -> Invalid:
        return Invalid([*self.findings, self._finding(node.start_mark.line, rule, message)])

    def _unparsable(self, error: Exception, text: str) -> Invalid:
        if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
            position: int = getattr(error, "position", 0)
            problem = "nested too deeply" if isinstance(error, RecursionError) else "it holds a control character"
            return Invalid([self._finding(text.encode()[:position].count(b"\n"), "yaml", f"not valid YAML: {problem}")])
        line = error.problem_mark.line
        source = "".join(text.split("\n")[line : line + 1])
        message = ", ".join(filter(None, [error.context, error.problem]))
        if "\t" in source[: error.problem_mark.column + 1]:
            message = "a tab is used for indentation; YAML needs spaces"
        elif "alias" in message:
            message += '; a value that starts with * needs quotes, as in "*/5 * * * *" or "*.py"'
        elif "{{" in source:
            message += "; put quotes around a value that holds {{ }}"
        elif "mapping values" in message or "cannot start any token" in message:
            message += "; check the indentation, and quote a value that holds ': ' or starts with @, % or `"
        return Invalid([self._finding(line, "yaml", f"not valid YAML: {message}")])

    def _measure(self, node: yaml.Node, depth: int) -> tuple[int, int, int]:
        """Values, characters and height once aliases are expanded, without expanding them."""
        if isinstance(node, yaml.ScalarNode):
            return 1, len(node.value), 0
        if node not in self._sizes and depth <= NESTING_MAX:
            values, characters, height = 1, 0, 0
            for child in _children(node):
                size = self._measure(child, depth + 1)
                values, characters, height = values + size[0], characters + size[1], max(height, size[2] + 1)
            self._sizes[node] = values, characters, height
        values, characters, height = self._sizes.get(node, (0, 0, 0))
        if depth + height > NESTING_MAX:
            raise self._refusal(node, "limit", f"nested deeper than the limit of {NESTING_MAX} levels")
        if values > EXPANDED_VALUES_MAX or characters > EXPANDED_CHARACTERS_MAX:
            limit = f"{EXPANDED_VALUES_MAX:,} values or {EXPANDED_CHARACTERS_MAX:,} characters"
            raise self._refusal(node, "limit", f"with aliases expanded, this is past the limit of {limit}")
        return values, characters, height

    def _value(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return {key: None if _is_null(at) else self._value(at) for key, (_, at) in self._mapping(node).items()}
        if isinstance(node, yaml.SequenceNode):
            return [self._value(child) for child in node.value]
        return node.value

    def _mapping(self, node: yaml.MappingNode) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        if node in self._entries:
            return self._entries[node]
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._refusal(key, "yaml", 'a value that starts with {{ needs quotes, as in "{{ params.x }}"')
            if key.value == "<<" and not key.style:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise self._refusal(key, "yaml", "<< takes a mapping, or a list of mappings")
                    merged = self._mapping(source) | merged
            elif key.value in own:
                first = own[key.value][0].start_mark.line + self._first_line
                message = f"duplicate key '{key.value}', first set on line {first}; keep one of them"
                self.findings.append(self._finding(key.start_mark.line, "duplicate_key", message))
            else:
                own[key.value] = key, value
        self._entries[node] = merged | own
        return self._entries[node]


def _children(node: yaml.Node) -> Iterator[yaml.Node]:
    for child in node.value:
        if isinstance(node, yaml.MappingNode):
            yield from child
        else:
            yield child


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS
