"""What is in sight in a strict sandbox, where the ordinary one shows every file that it does not name."""

import contextlib
import os
import pwd
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from reconciler.process import linux
from reconciler.sandbox.checkout_cover import ask_git
from reconciler.sandbox.environment import home_of
from reconciler.sandbox.strict.home import make_way
from reconciler.sandbox.strict.preconditions import real_home
from reconciler.sandbox.strict.vendors import VENDORS, cli_folder

Options = dict[str, list[str]]
"""Bubblewrap's, by the path that they mount."""

HOME_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")
"""They move parts of the home folder elsewhere. Those parts are hidden too, and the sandbox has the usual places."""
_LINKS_MAX = 40
_OWN_FROM_THE_START = ("/tmp", "/dev", "/proc")


def private_places(environment: Mapping[str, str]) -> list[Path]:
    """Besides the home folder. Services listen in /run, and one of them would look up any name for the agent."""
    places = [Path("/run"), *(home_of(environment) / f".{name}" for name in VENDORS)]  # Those may be links.
    if not environment.keys().isdisjoint(HOME_VARIABLES[2:]):
        places += [cli_folder(name, environment) for name in VENDORS]
    places += [Path(environment[name]) for name in HOME_VARIABLES[:2] if environment.get(name)]
    with contextlib.suppress(KeyError):
        places.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
    home = real_home(environment)
    found = (place.resolve() for place in places if os.path.isdir(place))
    # A service account's home may be / or /bin.
    return [
        place for place in found if not (place.is_relative_to(home) or os.path.exists(place / "sh") or not place.name)
    ]


def object_folders(repository: Path) -> list[Path]:
    """What a clone borrows. The rest of `.git` is not shown, since a remote's address may hold a token."""
    said = ask_git(repository, "rev-parse", "--git-path", "objects").removesuffix("\n")
    found = [Path(os.path.normpath(repository / said))] if said else []
    for git_folder in [folder.parent for folder in found]:
        found += [git_folder / "lfs/objects", *_submodules_objects(git_folder / "modules")]
        found += _submodules_objects(git_folder / "reconcile-modules")
    for folder in found:
        with contextlib.suppress(OSError):
            lines = os.fsdecode((folder / "info/alternates").read_bytes()).splitlines()
            found += {Path(os.path.normpath(folder / line)) for line in lines if line and line[0] != "#"} - {*found}
    return found


def _submodules_objects(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        if "HEAD" in files:
            yield from (Path(folder, name) for name in ("objects", "lfs/objects"))
            folders[:] = {"modules"}.intersection(folders)


def links_on_the_way(path: Path) -> Iterator[tuple[str, str]]:
    """Each symbolic link that is followed in opening this path, at its real place, with its target."""
    here, ahead, followed = "/", list(path.parts[1:]), 0
    while ahead and followed < _LINKS_MAX:
        step = os.path.normpath(os.path.join(here, ahead.pop(0)))
        if not os.path.islink(step):
            here = step
            continue
        yield step, (target := os.readlink(step))
        here, followed = "/" if target.startswith("/") else here, followed + 1
        ahead[:0] = filter(None, target.split("/"))


def _cover_of(path: str, options: Options) -> list[str] | None:
    """The innermost mount above the path."""
    while (path := os.path.dirname(path)) != "/":
        if path in options:
            return options[path]
        if path in _OWN_FROM_THE_START:
            return ["--tmpfs", path]
    return None


def _is_in_sight(path: str, options: Options) -> bool:
    """Whether the real file is seen at this path, if nothing is mounted on the path itself."""
    cover = _cover_of(path, options)
    return cover is None or (cover[0] not in ("--tmpfs", "--symlink") and cover[1] == cover[-1])


def tighten(options: Options, more: Options, shown: Iterable[Path], read_only: Iterable[Path]) -> Options:
    """The last word on the ordinary sandbox's mounts. It also clears their places in the agent's own folders."""
    options = options | more
    for path in map(os.path.realpath, read_only):
        if options.get(path) == ["--bind", path, path]:
            options[path] = ["--ro-bind", path, path]
    for path in shown:
        for link, target in links_on_the_way(path):
            covered_by_link = any(
                link.startswith(f"{name}/") for name, words in options.items() if words[0] == "--symlink"
            )
            if not (link in options or covered_by_link or _is_in_sight(link, options)):
                options[link] = ["--symlink", target, link]
    # A socket that has a path can be reached from any network, even on a read-only mount.
    for path in map(os.path.realpath, linux.bound_sockets()):
        is_shared = (_cover_of(path, options) or [""])[0] == "--bind"
        if path not in options and _is_in_sight(path, options) and not is_shared and _is_socket(path):
            options[path] = ["--ro-bind", os.devnull, path]
    # Covering what is out of sight already would only tell the agent that it is there.
    for path, words in sorted(options.items(), reverse=True):
        hides = words[0] == "--tmpfs" or words[1] == os.devnull
        if hides and not _is_in_sight(path, options) and not any(other.startswith(f"{path}/") for other in options):
            del options[path]
    for path, words in options.items():
        _clear_place(path, words, _cover_of(path, options))
    return options


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def _clear_place(path: str, words: list[str], cover: list[str] | None) -> None:
    if cover and cover[0] == "--bind" and cover[1] != cover[2]:
        is_folder = None if words[0] == "--symlink" else os.path.isdir(words[1]) or words[0] == "--tmpfs"
        make_way(Path(cover[1]), Path(path).relative_to(cover[2]), folder=is_folder)
