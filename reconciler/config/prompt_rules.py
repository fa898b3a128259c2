"""Finds and checks the prompts of a pipeline's steps. Thousands may share one, so each is read and checked once."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from reconciler.config.document import Document, Location
from reconciler.config.guards.text import printable
from reconciler.config.guards.waivers import Objection, blocking_objections, injection_objections, secret_objections
from reconciler.config.limits import PROMPT_BYTES_MAX, TEMPLATES_CHARACTERS_MAX
from reconciler.config.pipeline import Step
from reconciler.config.text_rules import ON_STEP, as_findings
from reconciler.files import Unreadable, find_file, read_text, signature


class _Template(NamedTuple):
    text: str
    file: str
    objections: list[Objection]


def _objections_to(path: Path) -> dict[str, Objection] | Unreadable:
    try:
        return blocking_objections(read_text(path, PROMPT_BYTES_MAX))
    except Unreadable as problem:
        return problem


class Prompts:
    def __init__(self, root: Path, folder: Path, document: Document) -> None:
        self._root, self._folder, self._document = root, folder, document
        self._templates: dict[Path, _Template | None] = {}
        self._characters = 0
        self._reported: set[tuple[Path, frozenset[str]]] = set()
        self._injections = cache(injection_objections)
        self._context_objections = cache(_objections_to)
        self._resolved = cache(self._resolve)
        self.inputs: dict[str, str] = {}
        """The signature of every path that the result depends on."""

    def of(self, step: Step, at: Location) -> str | None:
        for index, source in enumerate((step.inject_context and step.inject_context.source) or []):
            location = (*at, "inject_context", "source", index)
            path = self._inside(source, (self._root,), location)
            if path and not os.path.isfile(path):
                message = f"'{source}' is not a file yet; it must be by the time this step starts"
                self._document.report(location, "missing_file", message, "warning")
            elif path:
                self._check_context(path, source, step, location)
        if step.task_file is not None:
            return self._from_template(step.task_file, step, at)
        for found in as_findings(self._injections(step.task_desc), "", step.waive, ON_STEP) if step.task_desc else []:
            self._document.report((*at, "task_desc"), found.rule, found.message, found.severity, found.line)
        return step.task_desc

    def _check_context(self, path: Path, name: str, step: Step, at: Location) -> None:
        """These are only warnings, since the file is read when its step starts and may be different by then."""
        objections = self._context_objections(path)
        if isinstance(objections, Unreadable):
            self._document.report(at, "file", f"'{name}' {objections}, which would stop this step", "warning")
            return
        for waiver, found in objections.items():
            if waiver not in step.waive:
                message = f"line {found.line} of '{name}' {found.complaint}, which would stop this step"
                way_on = ON_STEP.format(rule=waiver)
                self._document.report(at, found.guard, f"{message}. If it is harmless, {way_on}", "warning")

    def _from_template(self, name: str, step: Step, at: Location) -> str | None:
        path = self._inside(name, (self._folder, self._root), (*at, "task_file"))
        if path is None:
            return None
        if path not in self._templates:
            self._templates[path] = self._read(path, name, (*at, "task_file"))
        template = self._templates[path]
        # One step's waiver does not cover another step with the same template.
        if template and (use := (path, frozenset(step.waive))) not in self._reported:
            self._reported.add(use)
            step_id = self._document.step_at(at)
            self._document.add(as_findings(template.objections, template.file, step.waive, ON_STEP, step_id))
        return template and template.text

    def _read(self, path: Path, name: str, at: Location) -> _Template | None:
        try:
            if self._characters > TEMPLATES_CHARACTERS_MAX:
                raise Unreadable(f"is past the limit of {TEMPLATES_CHARACTERS_MAX:,} characters for all templates")
            text = read_text(path, PROMPT_BYTES_MAX)
            if not text.strip():
                raise Unreadable("is empty")
        except FileNotFoundError:
            self._document.report(at, "missing_file", f"the template '{name}' does not exist under pipelines/")
        except Unreadable as problem:
            self._document.report(at, "file", f"the template '{name}' {problem}")
        else:
            self._characters += len(text)
            file = printable(os.path.relpath(path, self._root))
            return _Template(text, file, secret_objections(text) + injection_objections(text))
        return None

    def _inside(self, name: str, folders: tuple[Path, ...], at: Location) -> Path | None:
        if path := self._resolved(name, folders):
            return path
        self._document.report(at, "path", f"'{name}' leads outside the workspace; move the file inside it")
        return None

    def _resolve(self, name: str, folders: tuple[Path, ...]) -> Path | None:
        if "\0" in name or name.startswith("~/") or len(name) > os.pathconf("/", "PC_PATH_MAX"):
            return None
        candidates = [find_file(folder, name) for folder in folders]
        # A missing file may turn up composed or decomposed.
        watched = {*candidates, *(folder / normalize(form, name) for folder in folders for form in ("NFC", "NFD"))}
        self.inputs |= {str(path): signature(path) for path in watched}
        path = Path(os.path.realpath(next(filter(os.path.lexists, candidates), candidates[0])))
        return path if path.is_relative_to(self._root) else None
