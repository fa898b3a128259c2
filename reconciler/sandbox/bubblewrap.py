"""The bubblewrap sandbox: everything is read-only but what is named, and our state and keys are out of sight."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from reconciler.config.compiled import SandboxMode
from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.files import Unreadable, read_regular
from reconciler.sandbox import checkout_cover
from reconciler.sandbox.caches import cache_mounts
from reconciler.sandbox.model import SandboxSpec
from reconciler.store.context import Context, key_files

# Not --die-with-parent: bwrap goes at the first SIGTERM, and the agent would lose its grace period.
_BASE = (
    *("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"),
)
_TEMPORARY = re.compile(r"(?<![\w./-])/tmp/[^/\s:'\"]+")
_SCRIPT_BYTES_MAX = 64 * 1024
_working: set[tuple[str, bool]] = set()


class SandboxMounts(Struct, frozen=True, kw_only=True):
    """Where two paths nest, the inner one decides. What is writable is made; other missing paths are left out."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    replaced: tuple[tuple[Path, Path], ...] = ()
    """A writable folder, and the path at which it is seen. What was there is out of sight."""
    checkout: Path | None = None
    """The operator's. The workdir's files are seen in its place; see `checkout_cover.py`."""
    private_caches: bool = False
    """The workdir gets its own; see `caches.py`."""
    variables: Mapping[str, str] = {}
    """Set in the sandbox, unless the command is given one of them."""

    def opened(self, *, writable: Iterable[Path], readable: Iterable[Path]) -> "SandboxMounts":
        return replace(self, writable=(*self.writable, *writable), readable=(*self.readable, *readable))


def covered_checkout(context: Context, whose: SandboxSpec) -> Path | None:
    """The operator's, unless there is no clone to show in its place, or they have opened it by name."""
    checkout = checkout_cover.checkout_of(context.layout.resolve(whose.repository)) if whose.repository else None
    opened = [context.layout.resolve(path).resolve() for path in whose.settings.writable]
    return None if checkout in opened else checkout


def workspace_mounts(context: Context, whose: SandboxSpec) -> SandboxMounts:
    """What holds for the agent and the checks of a task's latest attempt."""
    layout = context.layout
    # Named although they are read-only anyway, since `writable` may name a folder above them.
    repository = layout.resolve(whose.repository) if whose.repository else layout.root
    ours = [layout.root, repository, layout.events, layout.gates, layout.locks, layout.incoming]
    ours += [layout.reports, layout.capabilities]
    writable = tuple(map(layout.resolve, whose.settings.writable))
    if checkout := covered_checkout(context, whose):
        tracked = (layout.root, repository)
        ours = [path for path in ours if path not in tracked or not path.resolve().is_relative_to(checkout)]
        ours += checkout_cover.git_folders(checkout)
    signing_keys = checkout_cover.signing_keys(repository)
    return SandboxMounts(
        writable=writable,
        readable=tuple(path for path in ours if not path.is_relative_to(layout.state)),
        hidden=(layout.state, layout.clones, *key_files(context), *signing_keys),
        checkout=checkout,
        private_caches=whose.repository is not None,
        variables=checkout_cover.UNSIGNED if signing_keys else {},
    )


def why_unavailable(*, strict: bool = False) -> str | None:
    program = shutil.which("bwrap")
    if program is None:
        return "bubblewrap (bwrap) is not installed"
    if (program, strict) not in _working:
        argv = [program, *_BASE, *(["--unshare-net"] if strict else []), "/bin/sh", "-c", ":"]
        try:
            tried = subprocess.run(argv, capture_output=True, env={}, timeout=20)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"bubblewrap does not work here: {error}"
        if tried.returncode:
            return f"bubblewrap does not work here: {one_line(tried.stderr.decode(errors='replace'))}"
        _working.add((program, strict))
    return None


def is_on(mode: SandboxMode) -> bool:
    """Raises Refused if it is required and cannot be had."""
    problem = None if mode == "off" else why_unavailable(strict=mode == "strict")
    if problem and mode in ("required", "strict"):
        raise Refused(f"`sandbox: {mode}` cannot be had, since {problem}")
    return mode != "off" and not problem


def why_withheld(context: Context, whose: SandboxSpec, mode: SandboxMode, *, for_agent: bool = False) -> str | None:
    """Why the task's checks, or its agent, cannot have the sandbox that they must have. Nothing runs without it."""
    try:
        if is_on(mode) and mode == "strict":
            from reconciler.sandbox.strict.preconditions import check_login, checked_access

            checked_access(whose.settings, context.environment)
            if for_agent:
                check_login(whose.settings, context.environment)
    except Refused as refusal:
        return f"{refusal}. `reconcile doctor` says how to mend that, or to opt out with `sandbox: auto`"
    return None


def sandboxed(
    context: Context, whose: SandboxSpec, argv: Sequence[str], workdir: Path, env: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The argv and the environment that run a command, such as `setup` or `verify`, as the team's `sandbox` says."""
    if not is_on(mode := whose.settings.sandbox):
        return list(argv), env
    mounts = workspace_mounts(context, whose)
    if mode != "strict":
        return confine(argv, workdir, env, mounts), env
    from reconciler.sandbox.strict.confinement import confinement

    strict = confinement(context, whose, mounts, workdir)
    strict.for_check(env)
    return strict.command(argv, workdir)


def confine(
    argv: Sequence[str],
    workdir: Path,
    env: Mapping[str, str],
    wanted: SandboxMounts,
    amend: Callable[[dict[str, list[str]]], dict[str, list[str]]] = dict,
) -> list[str]:
    """The argv that runs this one within the walls, in `workdir`, which it may write.

    `amend` is given bubblewrap's options, by the path that they mount, and has the last word on them.
    """
    for folder in wanted.writable:
        if not os.path.lexists(folder):
            folder.mkdir(parents=True, exist_ok=True)
    # Whoever can reach these sockets can have a program started outside the sandbox.
    sockets = (Path(f"/run/user/{os.getuid()}"), Path("/run/dbus"), Path("/run/systemd/private"))
    sockets += (Path("/run/docker.sock"), Path("/run/podman"), Path("/run/containerd"))
    workdir, checkout = Path(os.path.realpath(workdir)), wanted.checkout
    texts = [*argv, *_wrapper_scripts(argv, workdir, env)]
    access = dict.fromkeys(_needed_from_tmp(argv, workdir, env, wanted, texts), "read")
    if checkout:
        decided = [path.resolve() for path in (*wanted.hidden, *wanted.writable) if checkout in path.resolve().parents]
        named = checkout_cover.named_within(checkout, workdir, texts, env)
        access |= {str(path): "read" for path in named if not any(map(path.is_relative_to, decided))}
        access[str(checkout)] = "hide"
    for kind, paths in (
        ("read", wanted.readable),
        ("hide", sockets),
        ("write", (*wanted.writable, workdir)),
        ("hide", wanted.hidden),
    ):
        access |= {os.path.realpath(path): kind for path in paths if os.path.exists(path)}
    mounts: dict[str, list[str]] = {}
    if wanted.private_caches:
        unseen = (*wanted.hidden, *(place for _, place in wanted.replaced))
        mounts = cache_mounts(workdir, env, wanted.writable, unseen)
    for path, kind in access.items():
        if kind != "hide":
            mounts[path] = ["--bind" if kind == "write" else "--ro-bind-try", path, path]
        else:
            mounts[path] = ["--tmpfs", path] if os.path.isdir(path) else ["--ro-bind", os.devnull, path]
    for folder, place in wanted.replaced:
        mounts[os.path.realpath(place)] = ["--bind", str(folder), os.path.realpath(place)]
    if checkout:
        links = checkout_cover.links(checkout, workdir, mounts)
        mounts |= {link: ["--symlink", target, link] for link, target in links.items()}
    mounts = amend(mounts)
    options = [word for path in sorted(mounts) for word in mounts[path]]  # A folder sorts before what it holds.
    sealed = [word for path in sorted(mounts) if mounts[path][0] == "--tmpfs" for word in ("--remount-ro", path)]
    start = ["--setenv", "TMPDIR", "/tmp", "--chdir", str(workdir)]
    if env.keys().isdisjoint(wanted.variables):
        start += [word for name, value in wanted.variables.items() for word in ("--setenv", name, value)]
    return [shutil.which("bwrap") or "bwrap", *_BASE, *options, *sealed, *start, "--", *argv]


def _wrapper_scripts(argv: Sequence[str], workdir: Path, env: Mapping[str, str]) -> list[str]:
    """The text of the operator's, and never of the agent's, which could name anything."""
    program = shutil.which(argv[0], path=env.get("PATH")) or argv[0]
    words = (word for word in (program, *argv) if os.path.isabs(word))
    return [_script_text(word) for word in words if not Path(os.path.realpath(word)).is_relative_to(workdir)]


def _needed_from_tmp(
    argv: Sequence[str], workdir: Path, env: Mapping[str, str], wanted: SandboxMounts, texts: list[str]
) -> set[str]:
    """The private /tmp covers the real one. Its entries that the command is known to refer to are put back."""
    if Path("/tmp") in wanted.writable:
        return set()
    program = shutil.which(argv[0], path=env.get("PATH")) or argv[0]
    paths = [program, workdir, sys.prefix, sys.executable, __file__, *wanted.readable, *wanted.writable]
    mentions = [*texts, *(value for name, value in env.items() if name != "TMPDIR")]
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
