"""Task files that are dispatched together: which of a folder's files count, and how they depend on each other."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from reconciler.config.findings import Diagnostic
from reconciler.config.graph_rules import cycle_message, cycles_in
from reconciler.config.limits import TICKETS_MAX
from reconciler.config.ticket import Ticket, is_feature_folder
from reconciler.errors import Refused

SUFFIXES = (".md", ".markdown")
_NOT_TICKETS = ("readme", "index", "_index", "template", "_template", "agents", "claude", "gemini")


def _naturally(path: Path) -> list[tuple[int, str]]:
    """So that task-2 comes before task-10, and fix.md before fix2.md."""
    parts = re.findall(r"([0-9]{1,18})|([^0-9]+)", unicodedata.normalize("NFC", path.stem).casefold())
    return [(int(number), "") if number else (-1, word) for number, word in parts] + [(-2, path.name)]


def entries_of(folder: Path) -> list[Path]:
    """In the order in which a person would number them. Hidden files are editors' and the system's own."""
    names = [name for name in os.listdir(folder) if not name.startswith((".", "~$"))]
    if len(names) > TICKETS_MAX:
        raise Refused(f"{folder} is past the limit of {TICKETS_MAX:,} files")
    return sorted((folder / name for name in names), key=_naturally)


def tickets_in(folder: Path) -> tuple[list[Path], dict[Path, str]]:
    """The task files of a folder, and what else looks like one, each with why it is none.

    Folders within it are where trackers put what is archived, so they are left alone, apart from the features of
    spec-kit and Kiro. Such a feature is one task: its `tasks.md`, which refers to the rest.
    """
    entries, whole = entries_of(folder), Path(os.path.abspath(folder))
    files = [path for path in entries if path.suffix.lower() in SUFFIXES and not path.is_dir()]
    if is_feature_folder(whole) and (work := folder / "tasks.md") in files:
        return [work], {path: "it describes the feature whose work is in tasks.md" for path in files if path != work}
    others = {path: "by its name, it is no ticket" for path in files if path.stem.lower() in _NOT_TICKETS}
    features = [path / "tasks.md" for path in entries if whole.name == "specs" and (path / "tasks.md").is_file()]
    for path in entries:
        if path.is_dir() and path / "tasks.md" not in features and any(path.glob("*.md")):
            others[path] = "it is a folder, whose tickets are taken only if it is named"
    return [*(path for path in files if path not in others), *features], others


def shelves_of(folder: Path) -> tuple[list[Path], list[Path]]:
    """The folders to which this one's tickets are moved when they are done, and those for the ones given up.

    Backlog.md has `completed` and `archive/tasks` beside `tasks`.
    """
    return [folder.parent / "completed", folder / "completed"], [folder.parent / "archive" / folder.name]


def _key(name: str) -> str:
    name = re.sub(r"(?i)\.(?:md|markdown)$", "", unicodedata.normalize("NFC", name).removeprefix("./"))
    return re.sub(r"(?<![0-9])0+(?=[0-9])", "", name.casefold().lstrip("#"))


def _number(name: str) -> str:
    """A tracker's `#12`, `task-12` and `BACK-12` are one ticket. Backlog.md keeps old prefixes in dependencies."""
    found = re.fullmatch(r"(?:[a-z]+-)?([0-9][0-9.]*)", _key(name))
    return found[1] if found else ""


class Names:
    """Finds the ticket that a dependency means: by its id, its file's name, or its tracker's id or number."""

    def __init__(self, tickets: Mapping[str, Ticket]) -> None:
        self._ids = tickets.keys()
        self._by_name: dict[str, set[str]] = {}
        self._by_number: dict[str, set[str]] = {}
        for name, ticket in tickets.items():
            for alias in filter(None, (name, ticket.path.stem, ticket.path.stem.partition(" - ")[0], ticket.own_id)):
                self._by_name.setdefault(_key(alias), set()).add(name)
            if number := _number(ticket.own_id):
                self._by_number.setdefault(number, set()).add(name)

    def named(self, name: str) -> list[str]:
        """Several, if it is ambiguous. Waiting for them all is then the safe reading."""
        return [name] if name in self._ids else sorted(self._by_name.get(_key(name), ()))

    def numbered(self, name: str) -> list[str]:
        """Only `#12` and `task-12` stand for any tracker's ticket. `API-12` is not `WEB-12`."""
        return sorted(self._by_number.get(_number(name), ())) if re.match(r"task-|[0-9]", _key(name)) else []


def shared_ids(tickets: Iterable[tuple[str, Ticket]]) -> Iterator[Diagnostic]:
    first: dict[str, Ticket] = {}
    for name, ticket in tickets:
        if (other := first.setdefault(name, ticket)) is not ticket:
            message = f"the id '{name}' is also that of {other.name}; give one of them a task_id"
            yield Diagnostic(ticket.name, 1, None, "duplicate_id", "error", message)


def cycle_findings(needs: Mapping[str, Sequence[str]], tickets: Mapping[str, Ticket]) -> Iterator[Diagnostic]:
    positions = {name: position for position, name in enumerate(needs)}
    edges = [(name, need) for name, named in needs.items() for need in named if need in positions]
    for cycle in cycles_in(edges, positions):
        found = tickets[cycle[0]].finding("depends_on", cycle_message(cycle))
        yield Diagnostic(found.file, found.line, None, "cycle", "error", found.message)
