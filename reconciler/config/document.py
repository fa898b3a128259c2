"""A YAML text that a person wrote: its data, the line of every value, and the findings about it."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from reconciler.config.findings import Diagnostic, Invalid, Severity
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.config.limits import FILE_BYTES_MAX, FINDINGS_MAX
from reconciler.config.yaml_tree import Node, Unparsable, build_tree, mapping_of
from reconciler.files import Unreadable, read_text

Location = Sequence[str | int]
_MESSAGE_MAX = 2000


def read_source(path: Path, name: str, limit_bytes: int = FILE_BYTES_MAX) -> str:
    try:
        return read_text(path, limit_bytes)
    except (FileNotFoundError, Unreadable) as error:
        problem = error if isinstance(error, Unreadable) else "does not exist"
        raise Invalid([Diagnostic(name, 1, None, "file", "error", f"the file {problem}")]) from None


def quotable(text: str, limit: int) -> str:
    """Cut after redacting, since half a secret no longer looks like one."""
    return one_line(redact(text[: limit + 4000]), limit)


class Document:
    """Raises Invalid if the text cannot be parsed at all, and as soon as there are too many errors to list."""

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        self.file = file
        self.findings: list[Diagnostic] = []
        self._counts = {"error": 0, "warning": 0}
        try:
            self._root = build_tree(text, first_line, self._remark) or Node(None, first_line, first_line)
        except Unparsable as error:
            self._remark(error.line, error.rule, error.message, "error")
            raise Invalid(self.findings) from None

    @property
    def data(self) -> Any:
        return self._root.value

    @property
    def top_keys(self) -> list[str]:
        return [key for key in self._root.children or () if isinstance(key, str)]

    def adopt(self, parts: Iterable["Document"], keys: Collection[str]) -> None:
        """Take the findings of parts of the same file, and those of their top-level keys that are named."""
        taken: dict[str | int, Node] = {}
        for part in parts:
            self.add(part.findings)
            for key, node in (part._root.children or {}).items():
                if key in keys and taken.setdefault(key, node).value != node.value:
                    message = f"{key} is set differently on line {taken[key].line}; keep one of them"
                    self._remark(node.line, "duplicate_key", message, "error")
        self._root = mapping_of(taken, self._root.line)

    def report(self, at: Location, rule: str, message: str, severity: Severity = "error", lines_in: int = 0) -> None:
        """Add a finding about the value at a location; `lines_in` counts from the first line of that value."""
        node = self._node(at)
        line = min(node.line + lines_in, node.last_line) if node.style == "|" else node.line
        self.add([Diagnostic(self.file, line, self.step_at(at), rule, severity, quotable(message, _MESSAGE_MAX))])

    def add(self, findings: Iterable[Diagnostic]) -> None:
        for finding in findings:
            self._counts[finding.severity] += 1
            if self._counts[finding.severity] <= FINDINGS_MAX:
                self.findings.append(finding)
            elif finding.severity == "error":
                message = f"past the limit of {FINDINGS_MAX:,} errors, so the rest of the file was not checked"
                raise Invalid([*self.findings, Diagnostic(finding.file, finding.line, None, "limit", "error", message)])

    def lines_of(self, at: Location) -> range:
        node = self._node(at)
        return range(node.line, node.last_line + 1)

    def step_at(self, at: Location) -> str | None:
        name = self._node((*at[:2], "id")).value if len(at) > 1 and at[0] == "steps" else None
        return quotable(name, 200) if isinstance(name, str) else None

    def _node(self, at: Location) -> Node:
        """The nearest that exists. One value may stand where a list is expected, so a missing part is passed over."""
        node = self._root
        for part in at:
            node = node.children.get(part, node) if node.children else node
        return node

    def _remark(self, line: int, rule: str, message: str, severity: Severity) -> None:
        self.add([Diagnostic(self.file, line, None, rule, severity, quotable(message, _MESSAGE_MAX))])
