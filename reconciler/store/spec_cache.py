"""Keeps the validated YAML, so that a tick reads no YAML that has not changed.

It also keeps the last good settings, for when somebody has made a typo in reconciler.yaml. Those have a file of their
own, since the cache may be deleted, and a new release may be unable to read it.
"""

import contextlib
import os
from pathlib import Path

import msgspec

from reconciler import __version__, durable
from reconciler.config.catalog import SETTINGS_FILE, PipelineFile, Spec, pipeline_paths, refuse_shared_ids
from reconciler.config.findings import Diagnostic, Invalid, errors_in
from reconciler.config.settings import Settings
from reconciler.files import signature
from reconciler.store.layout import LAST_GOOD_SETTINGS

_PACKAGE = Path(__file__).parent.parent


class _Cached(msgspec.Struct, frozen=True):
    stamp: str
    settings: Settings | None
    files: dict[str, PipelineFile]
    settings_errors: tuple[Diagnostic, ...] = ()


def _validator_stamp() -> str:
    """Two installs from git can share a version, and differ in their rules."""
    folders = ("config", "config/guards")
    sources = [entry for name in folders for entry in os.scandir(_PACKAGE / name) if entry.is_file()]
    return f"{__version__} {max(entry.stat().st_mtime_ns for entry in sources)}"


class SpecCache:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._settings_path = root / SETTINGS_FILE
        self._path = root / "state" / "cache" / "spec.json"
        self._validator = _validator_stamp()
        self._spec: Spec | None = None
        self._unsaved = False
        self._cached = _Cached("", None, {})
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self._cached = msgspec.json.decode(self._path.read_bytes(), type=_Cached)

    def load(self) -> Spec:
        """The same object for as long as no file has changed. Raises Invalid if no settings were ever good."""
        stamp = f"{self._validator} {signature(self._settings_path)}"
        paths = pipeline_paths(self._root)
        known = self._cached.files if stamp == self._cached.stamp else {}
        fresh = {
            name: file
            for name, file in known.items()
            if all(signature(path) == seen for path, seen in file.inputs.items())
        }
        if stamp != self._cached.stamp or not list(fresh) == list(known) == [str(path) for path in paths]:
            from reconciler.config.validate import load_pipeline, load_settings

            try:
                settings, errors = load_settings(self._settings_path), ()
            except Invalid as invalid:
                if (last_good := self._cached.settings or self._last_good()) is None:
                    raise
                settings, errors = last_good, tuple(errors_in(invalid.findings))
            files = {str(path): fresh.get(str(path)) or load_pipeline(self._root, path, settings) for path in paths}
            self._cached, self._spec, self._unsaved = _Cached(stamp, settings, files, errors), None, True
        if self._spec is None:
            assert self._cached.settings, "no stamp matches the empty cache"
            files = refuse_shared_ids(list(self._cached.files.values()))
            self._spec = Spec(self._cached.settings, files, self._cached.settings_errors)
        return self._spec

    def _last_good(self) -> Settings | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self._root / LAST_GOOD_SETTINGS).read_bytes(), type=Settings)
        return None

    def save(self) -> None:
        if self._unsaved:
            # A file's name need not be UTF-8. Then, as on a full disk, the next tick just validates again.
            with contextlib.suppress(OSError, UnicodeEncodeError):
                if self._cached.settings != self._last_good():
                    durable.replace(self._root / LAST_GOOD_SETTINGS, msgspec.json.encode(self._cached.settings))
                durable.replace(self._path, msgspec.json.encode(self._cached))
            self._unsaved = False
