"""Finds and checks the prompts of a pipeline's steps."""

import os
import unicodedata
from pathlib import Path

from reconciler.files import Unreadable, read_text, signature
from reconciler.spec.document import Document, Location
from reconciler.spec.limits import PROMPT_BYTES_MAX
from reconciler.spec.pipeline import Step
from reconciler.spec.text_rules import injection_findings, secret_findings


class Prompts:
    def __init__(self, root: Path, folder: Path, document: Document) -> None:
        self._root, self._folder, self._document = root, folder, document
        self._templates: dict[str, str | None] = {}
        self.inputs: dict[str, str] = {}
        """The signature of every path that the result depends on."""

    def of(self, step: Step, at: Location) -> str | None:
        for source in (step.inject_context and step.inject_context.source) or []:
            location = (*at, "inject_context", "source")
            path = self._inside(source, [self._root], location)
            if path and not os.path.isfile(path):
                message = f"'{source}' does not exist yet; it must by the time this step starts"
                self._document.report(location, "missing_file", message, "warning")
        if step.task_file is not None:
            if step.task_file not in self._templates:
                self._templates[step.task_file] = self._template(step.task_file, step.id, (*at, "task_file"))
            return self._templates[step.task_file]
        for found in injection_findings(step.task_desc, "") if step.task_desc else []:
            self._document.report((*at, "task_desc"), found.rule, found.message, found.severity, found.line)
        return step.task_desc

    def _template(self, name: str, step: str, at: Location) -> str | None:
        path = self._inside(name, [self._folder, self._root], at)
        if path is None:
            return None
        try:
            text = read_text(path, PROMPT_BYTES_MAX)
        except FileNotFoundError:
            self._document.report(at, "missing_file", f"the template '{name}' does not exist under pipelines/")
        except Unreadable as problem:
            self._document.report(at, "file", f"the template '{name}' {problem}")
        else:
            file = os.path.relpath(path, self._root)
            self._document.findings += secret_findings(text, file, step) + injection_findings(text, file, step)
            return text
        return None

    def _inside(self, name: str, folders: list[Path], at: Location) -> Path | None:
        # A Korean name that was saved on macOS is decomposed, on disk or in the YAML.
        spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        candidates = [folder / os.path.expanduser(spelling) for folder in folders for spelling in spellings]
        if "\0" not in name:
            self.inputs |= {str(candidate): signature(candidate) for candidate in candidates}
            path = Path(os.path.realpath(next(filter(os.path.lexists, candidates), candidates[0])))
            if path.is_relative_to(self._root):
                return path
        self._document.report(at, "path", f"'{name}' leads outside the workspace; move the file inside it")
        return None
