"""Finds the ways in which a check that runs without the sandbox could read the operator's files for the change's.

The sandbox covers the checkout, so whatever points into it finds the clone. Without one we can only look for the usual
pointers: an editable Python install, a search path, a linked npm package, and a `node_modules` further up.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from reconciler.agents.environment import home_of
from reconciler.files import Unreadable, read_regular
from reconciler.guards.text import one_line

_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH")
_OWN_ENVIRONMENT = ("uv", "tox", "nox", "hatch", "cargo", "go", "node", "npm", "pnpm", "yarn")
"""These do not run the Python that is first on PATH."""
_EDITABLE = ("*.pth", "*.egg-link", "__editable__*.py", "_*_editable*.py")
_POINTER_BYTES_MAX = 256 * 1024


def find_leak(argv: Sequence[str], env: Mapping[str, str], folder: Path, checkout: Path) -> str | None:
    """The first pointer into the checkout, in words."""
    folder = folder.resolve()

    def stands_in(path: str | Path) -> bool:
        """Whether this is the operator's version of something that the change has too."""
        real = Path(os.path.realpath(path))
        if real.is_relative_to(folder) or not real.is_relative_to(checkout):
            return False
        name = real.relative_to(checkout)
        installed = {"site-packages", "node_modules"}.intersection(name.parts)
        return not installed and any(os.path.lexists(folder / f"{name}{ending}") for ending in ("", ".py"))

    for name in _SEARCH_PATHS:
        for entry in env.get(name, "").split(os.pathsep):
            if os.path.isabs(entry) and stands_in(entry):
                return one_line(f"{name} names {entry}")
    pointer = re.compile(re.escape(str(checkout)) + r"(?:/[^\n'\"]*)?(?=[\r\n'\"]|$)")
    for packages in _site_packages(argv, env, folder):
        for file in (file for pattern in _EDITABLE for file in packages.glob(pattern)):
            if found := next(filter(stands_in, pointer.findall(_text(file))), None):
                return one_line(f"the editable install {file.name} points to {found}")
    for pattern in ("node_modules/*", "node_modules/@*/*"):
        for link in folder.glob(pattern):
            if link.is_symlink() and stands_in(link):
                return one_line(f"{link.relative_to(folder)} is a link to {link.resolve()}")
    above = (parent / "node_modules" for parent in folder.parents if parent.is_relative_to(checkout))
    return next((one_line(f"{path} is found from the clone") for path in above if path.is_dir()), None)


def _site_packages(argv: Sequence[str], env: Mapping[str, str], folder: Path) -> Iterator[Path]:
    """Of each Python that the command may run: one that it names, one in the clone, and the first on PATH."""
    if tuple(argv[:2]) == ("env", "-C") and argv[3:]:
        folder, argv = folder / argv[2], argv[3:]
    words = [word for argument in argv for word in argument.split()]
    programs = [str(folder / word) for word in words if "/bin/" in word]
    prefixes = [marker.parent for marker in folder.glob("*/pyvenv.cfg")]
    if not (os.path.basename(argv[0]) in _OWN_ENVIRONMENT or re.search(r"/bin/(python|pytest)", argv[0])):
        programs += filter(None, (shutil.which(name, path=env.get("PATH")) for name in (argv[0], "python", "python3")))
    for program in programs:
        prefixes += [Path(program).parent.parent, *_behind(Path(program))]
    if any(not (prefix / "pyvenv.cfg").exists() for prefix in prefixes):
        prefixes += [home_of(env) / ".local", Path("/usr/local")]
    for prefix in dict.fromkeys(prefixes):
        yield from prefix.glob("lib/python*/*-packages")


def _behind(program: Path) -> Iterator[Path]:
    """The installations that a script's first line, or a version manager's shim, leads to."""
    if interpreter := re.match(r"#!\s*(/\S+)/bin/python", _text(program)):
        yield Path(interpreter[1])
    if program.parent.name == "shims":
        yield from program.parent.parent.glob("versions/*")
        yield from program.parent.parent.glob("installs/python/*")


def _text(file: Path) -> str:
    try:
        return os.fsdecode(read_regular(file, _POINTER_BYTES_MAX, follow_links=True))
    except (OSError, Unreadable):
        return ""
