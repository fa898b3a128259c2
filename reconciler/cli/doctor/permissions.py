"""Whether we can write what we must, and others cannot write or read what they must not."""

import os
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path

from reconciler.cli.doctor import Diagnosis
from reconciler.config.catalog import SETTINGS_FILE, pipeline_paths
from reconciler.engine.reconciler import Reconciler
from reconciler.people.handlers.approvers import user_name

_NAME = "permissions"


def check(reconciler: Reconciler) -> list[Diagnosis]:
    found = [*_unwritable(reconciler), *_open_to_all(reconciler), *_secrets(reconciler)]
    return found or [Diagnosis(_NAME, "ok", "we can write the workspace, and it is not open to every user")]


def _unwritable(reconciler: Reconciler) -> Iterator[Diagnosis]:
    layout = reconciler.context.layout
    folders = (layout.state, layout.events, layout.reports, layout.incoming, layout.deaths.parent)
    # A folder that is missing is made on demand, in the nearest one that is there.
    for folder in dict.fromkeys(next(filter(os.path.lexists, (folder, *folder.parents))) for folder in folders):
        if not folder.is_dir():
            yield Diagnosis(_NAME, "error", f"{folder} should be a folder", "move it away")
        elif not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            yield _not_ours(folder)
    for file in (layout.ledger, layout.writer_lock):
        if os.path.exists(file) and not os.access(file, os.R_OK | os.W_OK):
            yield _not_ours(file)


def _not_ours(path: Path) -> Diagnosis:
    user, quoted = user_name(), shlex.quote(str(path))
    fix = f"chmod u+rwX {quoted}" if path.stat().st_uid == os.geteuid() else f"sudo chown -R {user} {quoted}"
    return Diagnosis(_NAME, "error", f"{user} cannot write {path}", fix)


def _open_to_all(reconciler: Reconciler) -> Iterator[Diagnosis]:
    layout = reconciler.context.layout
    deciding = (layout.root / SETTINGS_FILE, layout.root / "pipelines", *pipeline_paths(layout.root))
    for path in (layout.root, *deciding, layout.state, layout.ledger, layout.gates, layout.events):
        if os.path.exists(path) and path.stat().st_mode & stat.S_IWOTH:
            detail = f"every user can write {path}, and so decide what runs as you"
            yield Diagnosis(_NAME, "warning", detail, f"chmod o-w {shlex.quote(str(path))}")


def _secrets(reconciler: Reconciler) -> Iterator[Diagnosis]:
    if not reconciler.context.settings.env_file:
        return
    path = reconciler.context.layout.resolve(reconciler.context.settings.env_file)
    quoted = shlex.quote(str(path))
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        fix = f"make it with `install -D -m 600 /dev/null {quoted}`, or remove env_file from {SETTINGS_FILE}"
        yield Diagnosis(_NAME, "error", f"env_file names {path}, which is not a file that we can read", fix)
    elif path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield Diagnosis(_NAME, "warning", f"{path} holds secrets, and is open to other users", f"chmod 600 {quoted}")
