"""Gives each checkout caches of its own in the sandbox, at the places where package managers and compilers look.

They must be writable, or `npm ci` and `uv sync` fail. They must not be shared, or one task could plant a package that a
later check installs. So the operator's cache is the lower layer of an overlay, and what is written goes to a folder
beside the checkout and is removed with it. Where there are no overlays, a cache starts empty.
"""

import contextlib
import functools
import os
import pwd
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from reconciler.sandbox.environment import home_of
from reconciler.sandbox.view import Kind, Mount, View

_PYTHONS = ".local/share/uv/python"  # uv downloads the Python that a project names.
_IN_HOME = {
    "uv": (_PYTHONS,),
    "npm": (".npm",),
    "pnpm": (".local/share/pnpm/store", ".local/state/pnpm"),
    "yarn": (".yarn/berry",),
    "bun": (".bun/install/cache",),
    "cargo": (".cargo/registry", ".cargo/git"),
    "go": ("go/pkg",),
    "mvn": (".m2/repository",),
    "java": (
        ".gradle/caches",
        ".gradle/daemon",
        ".gradle/native",
        ".gradle/wrapper",
        ".gradle/.tmp",
        ".gradle/workers",
    ),
}
"""By the program that needs them. A folder is made only if that program is installed."""

_MOVED_BY = {".cargo/": "CARGO_HOME", ".local/share/": "XDG_DATA_HOME", ".gradle/": "GRADLE_USER_HOME"}

_INSTALLED = ("ms-playwright", "puppeteer", "Cypress", "huggingface", "node/corepack", "pypoetry/virtualenvs")
"""These are in the cache folder although no tool fetches them again by itself."""
_BROWSERS = ("ms-playwright/*-[0-9]*", "puppeteer/*/linux*", "Cypress/[0-9]*")


def private_folder(checkout: Path) -> Path:
    """Not inside it, where a link could be planted that we would then mount."""
    return checkout.with_name(f"{checkout.name}@caches")


def cache_folders(env: Mapping[str, str]) -> list[Path]:
    """The general one comes first."""
    folders = [Path(env.get("XDG_CACHE_HOME") or home_of(env) / ".cache")]
    for program, names in _IN_HOME.items():
        installed = shutil.which(program, path=env.get("PATH"))
        folders += [place for name in names if os.path.isdir(place := _place_of(name, env)) or installed]
    return folders


def _place_of(name: str, env: Mapping[str, str]) -> Path:
    for prefix, variable in _MOVED_BY.items():
        if name.startswith(prefix) and os.path.isabs(env.get(variable, "")):
            return Path(env[variable], name.removeprefix(prefix))
    return home_of(env) / name


def java_home_option(env: Mapping[str, str]) -> str:
    """The option with which Maven and Gradle find these caches, where they need one. A JVM does not read HOME."""
    with contextlib.suppress(KeyError):
        if Path(pwd.getpwuid(os.getuid()).pw_dir) == home_of(env):
            return ""
    return f'-Duser.home="{home_of(env)}"'


def add_caches(view: View, checkout: Path, env: Mapping[str, str], shared: Iterable[Path]) -> None:
    """Give the view its caches. One within a `shared` folder, or that is listed itself, is the operator's wish."""
    shared = [Path(os.path.realpath(path)) for path in shared]
    general, *others = (Path(os.path.realpath(folder)) for folder in cache_folders(env))
    for folder in (general, *others):
        unseen, path = not view.shows(folder), str(folder)
        if path in view.mounts or any(map(folder.is_relative_to, shared)) or not (unseen or _made(folder)):
            continue
        own = private_folder(checkout) / path.replace("/", "-")[-100:]
        upper, work = own / "files", own / "work"
        for each in (upper, work):
            each.mkdir(parents=True, exist_ok=True)
        layered = not unseen and not own.is_relative_to(folder) and os.listdir(folder)
        if layered and _overlay_works(path, str(upper), str(work)):
            view.mounts[path] = Mount(Kind.LAYERED, (str(upper), str(work)))
            continue
        view.mounts[path] = Mount(Kind.OWN, (str(upper),))
        if unseen:
            installed = _browsers(folder) if folder == general else []
        else:
            installed = folder.glob("*-*") if folder.match("uv/python") else map(folder.joinpath, _INSTALLED)
        for each in map(str, filter(os.path.isdir, installed)):
            view.mounts.setdefault(each, Mount(Kind.READ, (each,)))


def _browsers(cache: Path) -> list[Path]:
    """Each is shown by itself, so that another can be installed beside it. A profile, with its cookies, is not one."""
    return [path for pattern in _BROWSERS for path in cache.glob(pattern) if not path.name.startswith("mcp-")]


def _made(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.R_OK | os.X_OK)


@functools.lru_cache(maxsize=64)
def _overlay_works(lower: str, upper: str, work: str) -> bool:
    """Whether an overlay can be mounted, which depends on bubblewrap's version, the kernel and both file systems."""
    overlay = ("--overlay-src", lower, "--overlay", upper, work, lower)
    argv = [shutil.which("bwrap") or "bwrap", "--ro-bind", "/", "/", *overlay, "/bin/sh", "-c", ":"]
    return subprocess.run(argv, capture_output=True, env={}).returncode == 0
