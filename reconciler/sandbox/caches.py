"""Gives each checkout caches of its own in the sandbox, at the places where package managers and compilers look.

They must be writable, or `npm ci` and `uv sync` fail. They must not be shared, or one task could plant a package that a
later check installs. So the operator's cache is the lower layer of an overlay, and what is written goes to a folder
beside the checkout and is removed with it. Where there are no overlays, a cache starts empty.
"""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from reconciler.sandbox.environment import home_of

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
    "java": (".gradle/caches", ".gradle/daemon", ".gradle/native", ".gradle/wrapper"),
}
"""By the program that needs them. A folder is made only if that program is installed."""

_MOVED_BY = {".cargo/": "CARGO_HOME", ".local/share/": "XDG_DATA_HOME"}

_INSTALLED = ("ms-playwright", "puppeteer", "Cypress", "huggingface", "node/corepack", "pypoetry/virtualenvs")
"""These are in the cache folder although no tool fetches them again by itself."""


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


def cache_mounts(
    checkout: Path, env: Mapping[str, str], shared: Iterable[Path], hidden: Iterable[Path]
) -> dict[str, list[str]]:
    """Bubblewrap's options, by the path that they mount. A cache within a `shared` folder is the operator's wish."""
    shared, hidden = ([Path(os.path.realpath(path)) for path in paths] for paths in (shared, hidden))
    mounts: dict[str, list[str]] = {}
    for folder in (Path(os.path.realpath(folder)) for folder in cache_folders(env)):
        unseen = any(map(folder.is_relative_to, hidden))
        if any(map(folder.is_relative_to, shared)) or not (unseen or _made(folder)):
            continue
        own = private_folder(checkout) / str(folder).replace("/", "-")[-100:]
        upper, work, path = own / "files", own / "work", str(folder)
        for each in (upper, work):
            each.mkdir(parents=True, exist_ok=True)
        layered = not unseen and not own.is_relative_to(folder) and os.listdir(folder)
        if layered and _overlay_works(path, str(upper), str(work)):
            mounts[path] = ["--overlay-src", path, "--overlay", str(upper), str(work), path]
            continue
        mounts[path] = ["--bind", str(upper), path]
        installed = [found.name for found in folder.glob("*-*")] if folder.match("uv/python") else _INSTALLED
        for name in () if unseen else installed:
            # Whoever ran here before could have put a link where the mount goes.
            if (folder / name).is_dir() and os.path.realpath(upper / name) == str(upper / name):
                mounts[f"{path}/{name}"] = ["--ro-bind", f"{path}/{name}", f"{path}/{name}"]
    return mounts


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
