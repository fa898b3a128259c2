"""A task file as a ticket: its id, title, status, priority, teams and dependencies.

People and other tools wrote these keys long before we read them, so none of them can refuse a file. A value that we
cannot use gets a warning, and is then left out. Only a dependency is never left out.
"""

import re
import unicodedata
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from reconciler.config.compiled import digest
from reconciler.config.document import Document, quotable
from reconciler.config.findings import Diagnostic
from reconciler.config.front_matter import Loose, prose_lines, split
from reconciler.config.guards.ids import STEP_MAX, id_problem
from reconciler.config.guards.text import one_line

_PRIORITIES = {
    2: "critical urgent blocker highest veryhigh p0 긴급 최우선 매우높음",
    1: "high major important p1 높음 상 중요",
    0: "medium normal default none p2 보통 중간 중",
    -1: "low minor p3 낮음 하",
    -2: "lowest trivial verylow p4 매우낮음",
}
_PRIORITY_OF = {word: number for number, words in _PRIORITIES.items() for word in words.split()}
_DONE = (
    "done complete completed closed finished resolved fixed merged shipped implemented "
    "완료 완료됨 종료 닫힘 해결 해결됨"
)
_DROPPED = "cancelled canceled archived wontfix wontdo notplanned duplicate rejected 취소 취소됨"
"""A ticket with one of these needs no more work, and yet its work was not done."""
_DEPENDENCY_KEYS = ("depends_on", "dependencies", "blocked_by", "depends", "depend_on", "dependency")
_NO_DEPENDENCY = ("none", "n/a", "-", "없음")
_REMARK = r"\(| [-\u2013\u2014] |\d{4}-"
"""What begins a date or a remark after a status, as in `Completed (2025-11-14)`."""
_STATUS_KEYS = ("status", "state", "상태")
_SECTIONS = (
    "description summary overview introduction context background problem goal objective task tasks details "
    "requirements requirementsdocument designdocument implementationplan bugreport featurerequest describethebug "
    "implementationtasks 설명 개요 요약 배경 목표 내용 문제 구현계획 구현계획서 작업목록 実装計画"
)
"""Headings that every ticket of a kind has, and that say nothing about this one."""
_FEATURE_FILES = ("tasks", "spec", "plan", "requirements", "design")
_SLUG_MAX = 48


def _letters(value: Any) -> str:
    """So that `Won't Do`, `wont-do` and `✅ Done` need no rows of their own."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", value).casefold()) if isinstance(value, str) else ""


def _romanised(character: str) -> str:
    name = unicodedata.name(character, "")
    if name.startswith("HANGUL SYLLABLE "):
        return name.removeprefix("HANGUL SYLLABLE ")
    return unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode() or "-"


def slug_of(name: str) -> str:
    """An id for any name. The digest keeps apart names that read alike, and is the same on every file system."""
    composed = unicodedata.normalize("NFC", name)
    words = re.sub(r"[^a-z0-9]+", "-", "".join(map(_romanised, composed)).lower())
    return f"{words.strip('-')[:_SLUG_MAX].rstrip('-') or 'task'}-{digest(ascii(composed))[:6]}"


def priority_in(value: Any) -> int | None:
    """A whole number, or a word such as high. None for anything else."""
    if isinstance(value, str) and re.fullmatch(r"[-+]?[0-9]{1,9}(?:\.0+)?", value.strip()):
        return int(float(value))
    return _PRIORITY_OF.get(_letters(value))


def is_feature_folder(folder: Path) -> bool:
    """spec-kit and Kiro keep each feature in `specs/<feature>/`, in files that have the same names for all."""
    return folder.parent.name == "specs"


class Ticket:
    """Raises Invalid only if our own terms cannot be read at all."""

    def __init__(self, text: str, name: str, terms: Collection[str], path: Path | None = None) -> None:
        self.text, self.name, self.path = text, name, path or Path(name)
        self.body, self.parts, others = split(text, name, terms)
        self.other_keys = others
        self._loose = {_letters(key): loose for key, loose in reversed(others.items()) if loose.value is not None}
        self.document = Document("", name)
        """Our terms, and every finding."""
        self.document.adopt(self.parts, terms)

    def _get(self, *keys: str) -> Loose | None:
        return next((self._loose[key] for key in map(_letters, keys) if key in self._loose), None)

    def _text(self, *keys: str) -> str:
        found = self._get(*keys)
        return one_line(found.value, 300) if found and isinstance(found.value, str) else ""

    def finding(self, key: str, message: str) -> Diagnostic:
        found = self._get(*(_DEPENDENCY_KEYS if key == "depends_on" else (key,)))
        return Diagnostic(self.name, found.line if found else 1, None, key, "warning", quotable(message, 2000))

    def warn(self, key: str, message: str) -> None:
        self.document.add([self.finding(key, message)])

    @cached_property
    def id(self) -> str:
        if isinstance(given := self.document.data.get("task_id"), str):
            return given
        stem, folder = self.path.stem, self.path.parent
        if stem in _FEATURE_FILES and is_feature_folder(folder) and not self.document.top_keys:
            stem = f"{folder.name}-{stem}"
        if not id_problem(stem, STEP_MAX):
            return stem
        # Backlog.md renames a file with its title, and keeps the number in front.
        numbered = re.match(r"((?:[A-Za-z]{1,16}-){1,2}\d{1,9}(?:\.\d{1,9}){0,5}) - ", stem)
        return numbered[1] if numbered and self._get("id") else slug_of(stem)

    @staticmethod
    def id_for(file_name: str) -> str:
        """The id that a file of this name would have been given."""
        stem = file_name.removesuffix(".md")
        return slug_of(stem) if id_problem(stem, STEP_MAX) else stem

    @property
    def own_id(self) -> str:
        """What its tracker calls it."""
        return self._text("id")

    @property
    def finished(self) -> str | None:
        """What says that it needs no more work, if anything does."""
        if _letters(re.split(_REMARK, self._status)[0]) in {*_DONE.split(), *_DROPPED.split()}:
            return f"its status is {self._status}"
        if _letters(self._text("done", "completed", "closed")) in ("true", "yes"):
            return "it is marked as done"
        if self.path.stem == "tasks":
            boxes = {box[1] for line in prose_lines(self.body) if (box := re.match(r"[-*] \[(.)\](?!\*)", line))}
            return "all its boxes are ticked" if boxes and boxes <= {"x", "X"} else None
        return None

    @property
    def is_done(self) -> bool:
        """Whether it is finished with its work done. Trackers also close tickets as `Closed (duplicate)`."""
        said = (*re.split(_REMARK, self._status), self._text("resolution", "state_reason"))
        return bool(self.finished) and set(map(_letters, said)).isdisjoint(_DROPPED.split())

    @cached_property
    def _status(self) -> str:
        return self._text(*_STATUS_KEYS) or self._status_under_the_title()

    def _status_under_the_title(self) -> str:
        """The status in a line such as `**Status**: Done`. Further down, it may be what a bug report has seen."""
        for number, line in enumerate(prose_lines(self.body[:10_000])):
            label, colon, value = line.partition(":")
            if colon and _letters(label) in _STATUS_KEYS:
                return one_line(value.strip("*_` \t"), 300)
            is_title = number == 0 and line.startswith("# ")
            if not (is_title or (value.strip("* ") and len(label.split()) <= 4)):
                break
        return ""

    def title_and_prompt(self) -> tuple[str, str]:
        """The prompt opens with a title that stood outside it."""
        if (given := self._get("title")) and not isinstance(given.value, str):
            self.warn("title", "the title is not text, so it is left out; put it in quotes")
        lines, body = prose_lines(self.body[:100_000]), self.body or self._text("description")
        headings = [(len(found[1]), found[2]) for line in lines if (found := re.match(r"(#+)\s+(.+)", line))]
        level, heading = headings[0] if headings else (0, "")
        # Several headings of one lower level are the sections of a form.
        if _letters(heading) in _SECTIONS.split() or (level > 1 and [of for of, _ in headings].count(level) > 1):
            heading = ""
        opens = bool(heading) and (level == 1 or lines[0].endswith(heading))
        outside = self._text("title") or ("" if opens else self._title_from_elsewhere(has_heading=bool(headings)))
        if outside and outside != one_line(heading, 300):
            return outside, f"# {outside}\n\n{body}".strip()
        first = next((line for line in lines if re.match(r"(?!#|[-*] \[.\]).*\w", line)), "")
        # A lower heading that follows some text names a section of it.
        return heading if opens else first or heading or body, body

    def _title_from_elsewhere(self, *, has_heading: bool) -> str:
        if description := self._text("description"):
            return re.split(r"(?<=\w\w)\. ", description)[0]
        stem, folder = unicodedata.normalize("NFC", self.path.stem), self.path.parent
        if stem in _FEATURE_FILES and is_feature_folder(folder) and has_heading:
            return f"{folder.name}: {stem}"
        return one_line(stem.partition(" - ")[2].replace("-", " ") or (stem if " " in stem else ""))

    def priority(self) -> int:
        if (given := self._get("priority", "우선순위")) is None:
            return 0
        if (number := priority_in(given.value)) is None:
            usable = "a whole number, or critical, high, medium, low or lowest"
            self.warn("priority", f"priority '{str(given.value)[:60]}' is left out; it takes {usable}")
        return number or 0

    @property
    def repository(self) -> str:
        given = self._get("repository", "repo")
        return one_line(str(given.value), 300) if given else ""

    def teams(self) -> list[str]:
        given = self._get("team")
        if (names := _names(given.value) if given else []) is None:
            self.warn("team", "team is left out; it takes a name, or a list of names")
        return names or []

    def depends_on(self) -> list[str]:
        """A value that is no list of names is kept as one name. No task has it, so the ticket is held back."""
        needs: list[str] = []
        for given in filter(None, map(self._get, _DEPENDENCY_KEYS)):
            if (names := _names(given.value)) is None:
                self.warn("depends_on", "depends_on cannot be used; it takes a name, or a list of names")
                names = [one_line(str(given.value), 100)]
            needs += [] if str(given.value).casefold() in _NO_DEPENDENCY else names
        return list(dict.fromkeys(needs))


def _names(value: Any) -> list[str] | None:
    """The names in a list, or between commas. None if the value is neither."""
    names = cast(list[Any], value.strip("[]").split(",") if isinstance(value, str) else value)
    if not (isinstance(value, str | list) and all(isinstance(name, str) for name in names)):
        return None
    return list(dict.fromkeys(filter(None, map(str.strip, names))))
