"""Runs a command under bubblewrap, with the files that its listing shows."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from reconciler.config.compiled import SandboxMode
from reconciler.config.guards.text import one_line
from reconciler.errors import Refused
from reconciler.files import Unreadable, read_regular
from reconciler.sandbox import checkout_cover
from reconciler.sandbox.caches import add_caches, java_home_option
from reconciler.sandbox.model import SandboxSpec
from reconciler.sandbox.presets import Listing, daemon_sockets, listing_for
from reconciler.sandbox.view import Kind, Mount, View
from reconciler.store.context import Context

# Not --die-with-parent: bwrap goes at the first SIGTERM, and the agent would lose its grace period.
_BASE = ("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_TRIED = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp")
_TEMPORARY = re.compile(r"(?<![\w./-])/tmp/[^/\s:'\"]+")
_SCRIPT_BYTES_MAX = 64 * 1024
_working: set[tuple[str, bool]] = set()


def why_unavailable(*, strict: bool = False) -> str | None:
    program = shutil.which("bwrap")
    if program is None:
        return "bubblewrap (bwrap) is not installed"
    if (program, strict) not in _working:
        argv = [program, *_BASE, *_TRIED, *(["--unshare-net"] if strict else []), "/bin/sh", "-c", ":"]
        try:
            tried = subprocess.run(argv, capture_output=True, env={}, timeout=20)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"bubblewrap does not work here: {error}"
        if tried.returncode:
            return f"bubblewrap does not work here: {one_line(tried.stderr.decode(errors='replace'))}"
        _working.update({(program, strict), (program, False)})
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
    context: Context,
    whose: SandboxSpec,
    argv: Sequence[str],
    workdir: Path,
    env: dict[str, str],
    *,
    amended: Callable[[Listing], Listing] = lambda listing: listing,
    journal: Path | None = None,
) -> tuple[list[str], dict[str, str]]:
    """The argv and the environment that run a command, such as `setup` or `verify`, as the team's `sandbox` says.

    A strict sandbox writes the hosts that it refuses into `journal`. Without one, it prints them at its end.
    """
    if not is_on(mode := whose.settings.sandbox):
        return list(argv), env
    if mode != "strict":
        return confine(argv, workdir, env, amended(listing_for(context, whose, strict=False))), env
    from reconciler.sandbox.strict.confinement import confinement

    strict = confinement(context, whose, workdir)
    strict.listing = amended(strict.listing)
    strict.for_check(env, journal)
    return strict.command(argv, workdir)


def confine(argv: Sequence[str], workdir: Path, env: Mapping[str, str], wanted: Listing) -> list[str]:
    """The argv that runs this one in the sandbox, in `workdir`."""
    for folder in wanted.writable:
        if not os.path.lexists(folder):
            folder.mkdir(parents=True, exist_ok=True)
    options = _view_of(wanted, argv, workdir, env).options()
    start = ["--setenv", "TMPDIR", "/tmp", "--chdir", os.path.realpath(workdir)]
    if option := java_home_option(env):
        start += ["--setenv", "JAVA_TOOL_OPTIONS", f"{env.get('JAVA_TOOL_OPTIONS', '')} {option}".strip()]
    if env.keys().isdisjoint(wanted.variables):
        start += [word for name, value in wanted.variables.items() for word in ("--setenv", name, value)]
    return [shutil.which("bwrap") or "bwrap", *_BASE, *options, *start, "--", *argv]


def _view_of(wanted: Listing, argv: Sequence[str], workdir: Path, env: Mapping[str, str]) -> View:
    """Where two parts of the listing name the same path, the one that is added later decides."""
    view, workdir, checkout = View(), Path(os.path.realpath(workdir)), wanted.checkout
    commands = (argv, *wanted.commands)
    texts = [text for each in commands for text in (*each, *_wrapper_scripts(each, workdir, env))]
    for path in sorted(map(os.path.realpath, wanted.system)):
        view.show([] if view.shows(path) else [path])
    if wanted.is_whole_machine:
        view.show(_needed_from_tmp(commands, workdir, env, wanted, texts))
    for source, place in wanted.own:
        view.mounts[os.path.realpath(place)] = Mount(Kind.OWN, (str(source),))
    if checkout:
        decided = [path.resolve() for path in (*wanted.hidden, *wanted.writable) if checkout in path.resolve().parents]
        named = checkout_cover.named_within(checkout, workdir, texts, env)
        view.show(path for path in named if not any(map(path.is_relative_to, decided)))
        # The operator's `.git` is shown in part, and the clone's entries must not be linked in among its own.
        apart = filter(os.path.isdir, decided if wanted.is_whole_machine else ())
        view.mounts |= dict.fromkeys(map(str, (checkout, *apart)), Mount(Kind.EMPTY))
    view.show(wanted.readable)
    view.show(wanted.writable, Kind.WRITE)
    view.show([workdir], Kind.WRITE if wanted.writes_workdir else Kind.READ)
    hidden = [*wanted.hidden, *(path for path in daemon_sockets() if path not in wanted.writable)]
    # A program may be within what is hidden, as in another home folder, or above it. So hiding comes on both sides.
    view.hide(hidden)
    for path in sorted(map(os.path.realpath, wanted.programs)):
        view.show([] if view.shows(path) or path in view.mounts else [path])
    if wanted.private_caches:
        add_caches(view, workdir, env, wanted.writable)
    spelled = (*wanted.system, *wanted.programs, *wanted.readable, *wanted.writable, *(path for _, path in wanted.own))
    view.show_links((*spelled, Path("/var/run")))  # Clients often look for a socket of /run by this older name.
    view.hide(hidden)
    if checkout:
        links = checkout_cover.links(checkout, workdir, view.mounts)
        view.mounts |= {link: Mount(Kind.LINK, (target,)) for link, target in links.items()}
    return view


def _wrapper_scripts(argv: Sequence[str], workdir: Path, env: Mapping[str, str]) -> list[str]:
    """The text of the operator's, and never of the agent's, which could name anything."""
    program = shutil.which(argv[0], path=env.get("PATH")) or argv[0]
    words = (word for word in (program, *argv) if os.path.isabs(word))
    return [_script_text(word) for word in words if not Path(os.path.realpath(word)).is_relative_to(workdir)]


def _needed_from_tmp(
    commands: Sequence[Sequence[str]], workdir: Path, env: Mapping[str, str], wanted: Listing, texts: list[str]
) -> set[str]:
    """The entries of the real /tmp that the command is known to refer to, for a listing of the whole machine."""
    if Path("/tmp") in wanted.writable:
        return set()
    programs = [shutil.which(argv[0], path=env.get("PATH")) or argv[0] for argv in commands]
    paths = [*programs, workdir, sys.prefix, sys.executable, __file__, *wanted.readable, *wanted.writable]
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
