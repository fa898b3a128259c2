"""Everything that a workspace's YAML asks for, once validated."""

import os
from pathlib import Path
from unicodedata import normalize

import msgspec
from msgspec import Struct

from reconciler.config.compiled import CompiledPipeline, Trigger
from reconciler.config.findings import Diagnostic, Invalid, errors_in
from reconciler.config.settings import Settings
from reconciler.errors import Refused

SETTINGS_FILE = "reconciler.yaml"


class PipelineFile(msgspec.Struct, frozen=True, kw_only=True):
    file: str
    id: str
    version: str
    """The digest of the file's text."""
    findings: tuple[Diagnostic, ...]
    holds_secret: bool = False
    triggers: tuple[Trigger, ...] = ()
    inputs: dict[str, str] = {}
    """The signature of every file that was read, by path."""
    frozen: msgspec.Raw = msgspec.Raw(b"null")
    """The compiled pipeline, left encoded until a run needs it."""

    @property
    def valid(self) -> bool:
        return not errors_in(self.findings)

    def compiled(self) -> CompiledPipeline:
        if not self.valid:
            raise Invalid(errors_in(self.findings))
        return msgspec.json.decode(self.frozen, type=CompiledPipeline)


class Spec(Struct):
    settings: Settings
    files: list[PipelineFile] = []
    settings_errors: tuple[Diagnostic, ...] = ()
    """If there are any, `settings` are the last that were good."""

    def pipeline(self, name: str) -> PipelineFile:
        """Find a pipeline by its id, or else by its file."""
        by_id = sorted((file for file in self.files if file.id == name), key=lambda file: not file.valid)
        by_file = (file for file in self.files if normalize("NFC", name) in _names_of(file.file))
        if found := next(iter(by_id), None) or next(by_file, None):
            return found
        known = ", ".join(file.id for file in self.files) or "none yet; add one under pipelines/"
        raise Refused(f"there is no pipeline '{name}'. Pipelines here: {known}")


def _names_of(file: str) -> tuple[str, ...]:
    path = Path(normalize("NFC", file))
    return str(path), path.name, path.stem


def pipeline_paths(root: Path) -> list[Path]:
    folder = root / "pipelines"
    names = os.listdir(folder) if folder.is_dir() else []
    return [folder / name for name in sorted(names) if name.lower().endswith((".yaml", ".yml")) and name[0] != "."]


def refuse_shared_ids(files: list[PipelineFile]) -> list[PipelineFile]:
    """Refuse files that claim one id, but for the one that is named after it, or else the first valid one."""
    owners: dict[str, PipelineFile] = {}
    for file in sorted(files, key=lambda file: (Path(file.file).stem != file.id, not file.valid)):
        owners.setdefault(file.id, file)

    def refuse(file: PipelineFile) -> PipelineFile:
        message = f"the id '{file.id}' belongs to {owners[file.id].file}; give this pipeline another"
        finding = Diagnostic(file.file, 1, None, "duplicate_id", "error", message)
        return msgspec.structs.replace(file, findings=(*file.findings, finding))

    return [file if owners[file.id] is file else refuse(file) for file in files]
