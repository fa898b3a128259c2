"""Says when the sandbox, or the freshness of a clone, is why a command failed, and which setting changes that.

A hint needs two things: the output names a path beside a known complaint, and that path really is different outside.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from reconciler.config.guards.text import one_line
from reconciler.sandbox.checkout_cover import checkout_of
from reconciler.sandbox.environment import home_of
from reconciler.sandbox.strict.indexes import LOGIN_FILES
from reconciler.sandbox.view import Kind, View, view_in

_READ_ONLY = re.compile(r"read-only file ?system|EROFS", re.IGNORECASE)
_MISSING = re.compile(
    r"no such file|not found|ENOENT|cannot (?:find|open)|can't open|does(?: not|n't) exist|nonexistent|socket",
    re.IGNORECASE,
)
_CREATING = re.compile(r"cannot (?:create|touch)", re.IGNORECASE)
_NO_LOGIN = re.compile(
    r"\bE401\b|ENEEDAUTH|FETCH_401|401 \(?(?:Unauthorized|Error)|status(?: code)?:? 401|^User for "
    r"|YN0041|Authorization error accessing"
)
_DAEMON = re.compile(r"docker\.sock|podman\.sock|docker daemon|failed to connect to bus", re.IGNORECASE)
_NO_SERVICE = re.compile(r"connection refused|ECONNREFUSED", re.IGNORECASE)
_WORD = re.compile(r"[^\s'\"`‘’“”:;,()\[\]<>=]+")  # noqa: RUF001
_LINES_READ = 200


def hint(
    output: str,
    *,
    team: str,
    workdir: Path,
    repository: Path,
    sandboxed: bool,
    strict: Sequence[str] = (),
    before_services: bool = False,
    beside_services: bool = False,
) -> str | None:
    """`strict` is the command that started the sandbox, if that was a strict one."""
    lines = [line[:1000] for line in output.splitlines()[-_LINES_READ:]]
    if sandboxed and any(map(_READ_ONLY.search, lines)):
        return _read_only(lines, team, checkout_of(repository))
    if sandboxed and any(map(_DAEMON.search, lines)):
        return (
            "The sandbox hides the sockets of Docker, Podman and systemd, which start programs outside it; "
            f"teams.{team}.sandbox: off opens them"
        )
    checkout = checkout_of(repository)
    for word in _words(lines, _MISSING):
        if checkout and (name := _only_in_checkout(word, workdir, checkout)):
            hides = "The sandbox hides your checkout, and a" if sandboxed else "A"
            return f"{hides} fresh clone has no {name}; make it in setup, or lend it with repository.include_ignored"
        is_temporary = word.startswith("/tmp/") and os.path.exists(word) and not _within(word, workdir)
        if sandboxed and not strict and is_temporary:
            return f"The sandbox has a /tmp of its own; to share {one_line(word)}, add it to teams.{team}.writable"
    if strict and (advice := _unlisted(lines, team, view_in(strict)) or _index_login(lines, team, view_in(strict))):
        return advice
    if before_services and any(map(_NO_SERVICE.search, lines)):
        return "The services start after setup; move what needs them to repository.verify, or into a service's script"
    if beside_services and any(map(_NO_SERVICE.search, lines)):
        return "A service does not answer; see whether it has exited, and whether it listens on the port that is used"
    if strict and any(map(_NO_SERVICE.search, lines)):
        return (
            "The sandbox has a loopback of its own; start the server in repository.services, "
            f"or add the port of this machine's to teams.{team}.ports"
        )
    return None


def _words(lines: list[str], complaint: re.Pattern[str]) -> Iterator[str]:
    return (word.rstrip(".") for line in lines if complaint.search(line) for word in _WORD.findall(line))


def _within(path: str, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder.resolve())


def _is_unlisted(path: str, view: View) -> bool:
    """Whether it exists outside, and nothing is shown at it or stands in for it."""
    real = os.path.realpath(path)
    linked = any(view.mounts[at].kind is Kind.LINK for at in view.mounts if f"{real}/".startswith(f"{at}/"))
    leads_on = any(f"{at}/".startswith(f"{real.rstrip('/')}/") for at in view.mounts)
    is_special = real.startswith(("/dev/", "/proc/"))
    return os.path.isabs(path) and os.path.exists(real) and not (view.shows(real) or linked or leads_on or is_special)


def _unlisted(lines: list[str], team: str, view: View) -> str | None:
    for word in _words(lines, _MISSING):
        if _is_unlisted(word, view):
            # A service makes its socket anew when it restarts, so it is the folder that must be listed.
            is_socket = Path(word).is_socket() and os.path.dirname(word) not in ("/tmp", "/run", "/var/run")
            path = one_line(os.path.dirname(word) if is_socket else word)
            return f"The sandbox shows only what is listed; to show {path}, add it to teams.{team}.readable"
    for folder in map(os.path.dirname, _words(lines, _CREATING)):
        if _is_unlisted(folder, view):
            return (
                f"The sandbox shows only what is listed; to write {one_line(folder)}, add it to teams.{team}.writable"
            )
    return None


def _index_login(lines: list[str], team: str, view: View) -> str | None:
    if not any(map(_NO_LOGIN.search, lines)):
        return None
    home, text = home_of(os.environ), "\n".join(lines)
    names = (name for words, names in LOGIN_FILES.items() if re.search(words, text, re.IGNORECASE) for name in names)
    name = next((name for name in names if _is_unlisted(str(home / name), view)), None)
    return name and (
        f"The sandbox leaves out your package index's login; add ~/{name} to teams.{team}.readable, "
        "where the agent can read it too"
    )


def _read_only(lines: list[str], team: str, checkout: Path | None) -> str:
    """The last path is the one that was written: a shell's complaint opens with the name of its script."""
    paths = [Path(word) for word in _words(lines, _READ_ONLY) if word.startswith("/")]
    if not paths:
        return f"The sandbox lets it write only its clone and its caches; add other folders to teams.{team}.writable"
    if checkout and paths[-1].is_relative_to(checkout):
        return (
            f"The sandbox keeps {one_line(str(paths[-1]))} in your checkout read-only; "
            "write in the clone, which repository.include_ignored can give a copy"
        )
    home = home_of(os.environ)
    shown = f"~/{paths[-1].relative_to(home)}" if home in paths[-1].parents else str(paths[-1])
    return f"The sandbox keeps {one_line(shown)} read-only; add its folder to teams.{team}.writable"


def _only_in_checkout(word: str, workdir: Path, checkout: Path) -> str | None:
    """The outermost file or folder on that path which the operator has and the clone lacks."""
    if "/" not in word and "." not in word:
        return None
    path = Path(os.path.normpath(workdir.resolve() / word))
    top = next((top for top in (workdir.resolve(), checkout) if top in path.parents), None)
    if top is None or not os.path.exists(checkout / (name := path.relative_to(top))):
        return None
    missing = (each for each in (*reversed(name.parents), name) if not os.path.lexists(workdir / each))
    outermost = next(missing, None)
    return one_line(str(outermost)) if outermost and _is_ignored(checkout, outermost) else None


def _is_ignored(checkout: Path, name: Path) -> bool:
    """A tracked file that is missing was deleted by the change, and no setting would help."""
    argv = ["git", "-c", "core.fsmonitor=false", "check-ignore", "--quiet", f"./{name}"]
    return subprocess.run(argv, cwd=checkout, capture_output=True).returncode == 0
