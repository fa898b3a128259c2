"""The bubblewrap sandbox: everything is read-only but what is named, and our state and keys are out of sight."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from reconciler.errors import Refused
from reconciler.files import Unreadable, read_regular
from reconciler.guards.text import one_line
from reconciler.model.task import TaskView
from reconciler.spec.settings import SandboxMode
from reconciler.spec.values import replace
from reconciler.workspace.context import Context

# Not --die-with-parent: bwrap goes at the first SIGTERM, and the agent would lose its grace period.
_BASE = (
    *("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"),
)
_TEMPORARY = re.compile(r"(?<![\w./-])/tmp/[^/\s:'\"]+")
_SCRIPT_BYTES_MAX = 64 * 1024
_working: set[str] = set()


class SandboxMounts(Struct, frozen=True, kw_only=True):
    """Where two paths nest, the inner one decides. What is writable is made; other missing paths are left out."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()

    def opened(self, *, writable: Iterable[Path], readable: Iterable[Path]) -> "SandboxMounts":
        return replace(self, writable=(*self.writable, *writable), readable=(*self.readable, *readable))


def workspace_mounts(context: Context, task: TaskView) -> SandboxMounts:
    """What holds for the agent and the checks of a task's latest attempt."""
    settings, layout = context.settings, context.layout
    keys = [settings.env_file, settings.temporal.tls and settings.temporal.tls.key_file]
    keys += [other.key_file for other in settings.teams.values()]
    # Named although they are read-only anyway, since `writable` may name a folder above them.
    ours = (layout.root, layout.repository_of(task), layout.events, layout.gates, layout.locks, layout.incoming)
    return SandboxMounts(
        writable=tuple(map(layout.resolve, task.last_attempt.settings.writable)),
        readable=tuple(path for path in ours if not path.is_relative_to(layout.state)),
        hidden=(layout.state, *(layout.resolve(key) for key in keys if key)),
    )


def why_unavailable() -> str | None:
    program = shutil.which("bwrap")
    if program is None:
        return "bubblewrap (bwrap) is not installed"
    if program not in _working:
        try:
            tried = subprocess.run([program, *_BASE, "/bin/sh", "-c", ":"], capture_output=True, env={}, timeout=20)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"bubblewrap does not work here: {error}"
        if tried.returncode:
            return f"bubblewrap does not work here: {one_line(tried.stderr.decode(errors='replace'))}"
        _working.add(program)
    return None


def is_on(mode: SandboxMode) -> bool:
    """Raises Refused if it is required and cannot be had."""
    problem = None if mode == "off" else why_unavailable()
    if problem and mode == "required":
        raise Refused(f"the team has `sandbox: required`, but {problem}. `reconcile doctor` gives the fix")
    return mode != "off" and not problem


def sandboxed(
    context: Context, task: TaskView, argv: Sequence[str], workdir: Path, env: Mapping[str, str]
) -> list[str]:
    """The argv that runs a command, such as `setup` or `verify`, as the team's `sandbox` says."""
    if not is_on(task.last_attempt.settings.sandbox):
        return list(argv)
    return confine(argv, workdir, env, workspace_mounts(context, task))


def confine(argv: Sequence[str], workdir: Path, env: Mapping[str, str], wanted: SandboxMounts) -> list[str]:
    """The argv that runs this one within the walls, in `workdir`, which it may write."""
    for folder in wanted.writable:
        if not os.path.lexists(folder):
            folder.mkdir(parents=True, exist_ok=True)
    # Whoever can reach these sockets can have a program started outside the sandbox.
    sockets = (Path(f"/run/user/{os.getuid()}"), Path("/run/dbus"), Path("/run/systemd/private"))
    sockets += (Path("/run/docker.sock"), Path("/run/podman"), Path("/run/containerd"))
    access = dict.fromkeys(_needed_from_tmp(argv, workdir, env, wanted), "read")
    for kind, paths in (
        ("read", wanted.readable),
        ("hide", sockets),
        ("write", (*wanted.writable, workdir)),
        ("hide", wanted.hidden),
    ):
        access |= {os.path.realpath(path): kind for path in paths if os.path.exists(path)}
    mounts: list[str] = []
    sealed: list[str] = []
    for path, kind in sorted(access.items()):  # A folder sorts before what it holds.
        if kind != "hide":
            mounts += ["--bind" if kind == "write" else "--ro-bind-try", path, path]
        elif os.path.isdir(path):
            mounts += ["--tmpfs", path]
            sealed += ["--remount-ro", path]
        else:
            mounts += ["--ro-bind", os.devnull, path]
    place = ["--setenv", "TMPDIR", "/tmp", "--chdir", os.path.realpath(workdir)]
    return [shutil.which("bwrap") or "bwrap", *_BASE, *mounts, *sealed, *place, "--", *argv]


def _needed_from_tmp(argv: Sequence[str], workdir: Path, env: Mapping[str, str], wanted: SandboxMounts) -> set[str]:
    """The private /tmp covers the real one. Its entries that the command is known to refer to are put back."""
    if Path("/tmp") in wanted.writable:
        return set()
    program = shutil.which(argv[0], path=env.get("PATH")) or argv[0]
    paths = [program, workdir, sys.prefix, sys.executable, __file__, *wanted.readable, *wanted.writable]
    mentions = [*argv, *(value for name, value in env.items() if name != "TMPDIR")]
    # The operator's wrapper scripts, and never the agent's, which could name anything.
    scripts = (word for word in (program, *argv) if os.path.isabs(word) and not Path(word).is_relative_to(workdir))
    mentions += map(_script_text, scripts)
    found = {entry for text in mentions for entry in _TEMPORARY.findall(text)}
    parts = [Path(os.path.realpath(workdir / path)).parts for path in (*paths, *found)]
    found |= {f"/tmp/{each[2]}" for each in parts if len(each) > 2 and each[1] == "tmp"}
    return {entry for entry in found if os.path.basename(entry) not in (".", "..")}


def _script_text(path: str) -> str:
    try:
        data = read_regular(path, _SCRIPT_BYTES_MAX, follow_links=True)
    except (FileNotFoundError, Unreadable):
        return ""
    return "" if b"\0" in data else os.fsdecode(data)
