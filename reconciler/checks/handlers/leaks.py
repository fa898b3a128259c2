"""Finds the ways in which a check could read the operator's files for the change's.

The sandbox covers the checkout, so whatever points into it finds the clone. Without that cover we can only look for the
usual pointers: a path in the command, an editable Python install, a search path, a linked npm package, and a
`node_modules` further up. No cover helps against a copy, such as `pip install .` makes, so that is always looked for.
"""

import filecmp
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from reconciler.config.guards.text import one_line
from reconciler.files import Unreadable, read_regular
from reconciler.sandbox.environment import home_of

_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH")
_OWN_ENVIRONMENT = ("uv", "tox", "nox", "hatch", "cargo", "go", "node", "npm", "pnpm", "yarn")
"""These do not run the Python that is first on PATH."""
_EDITABLE = ("*.pth", "*.egg-link", "__editable__*.py", "_*_editable*.py")
_POINTER_BYTES_MAX = 256 * 1024
_GOES_TO = re.compile(r"""\bcd\s+["']?(/[^"';&]*?)["']?\s*(?:&&|;)(?!\s*git\b)""")
_INSTALLED_FROM = re.compile(r'"url":\s*"file://([^"]+)"')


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
        installed = installed or any((checkout / above / "pyvenv.cfg").exists() for above in (name, *name.parents))
        return not installed and any(os.path.lexists(folder / f"{name}{ending}") for ending in ("", ".py"))

    if found := next((path for path in _paths_run(argv, env) if os.path.isabs(path) and stands_in(path)), None):
        return one_line(f"the command runs on {found}")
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


def _paths_run(argv: Sequence[str], env: Mapping[str, str]) -> Iterator[str]:
    """The program, its arguments, and the folders that a shell script goes to. Git only looks at a repository."""
    if argv[0] != "git":
        yield (os.sep not in argv[0] and shutil.which(argv[0], path=env.get("PATH"))) or argv[0]
        for argument in argv[1:]:
            yield argument.rpartition("=")[2]
            yield from _GOES_TO.findall(argument)


def find_old_copy(argv: Sequence[str], env: Mapping[str, str], folder: Path, checkout: Path) -> str | None:
    """A module that was installed from the checkout, and is not what the change has. Says how to be rid of it."""
    folder = folder.resolve()
    for packages in _site_packages(argv, env, folder):
        for origin in packages.glob("*.dist-info/direct_url.json"):
            url = _INSTALLED_FROM.search(_text(origin))
            if not (url and (source := Path(unquote(url[1]))).is_relative_to(checkout)):
                continue
            project = folder / source.relative_to(checkout)
            # Python finds a package at the top of the clone before the installed one.
            places = [place for place in (project / "src", project / "lib", project) if place != folder]
            names = (line.split(",")[0] for line in _text(origin.with_name("RECORD")).splitlines())
            for name in (name for name in names if name.endswith(".py") and not name.startswith(("/", ".."))):
                if any(_differs(packages / name, place / name) for place in places):
                    return one_line(f"{name} in {packages} is an old copy; install the project with `pip install -e`")
    return None


def _differs(installed: Path, own: Path) -> bool:
    return installed.is_file() and own.is_file() and not filecmp.cmp(installed, own, shallow=False)


def installed_elsewhere(argv: Sequence[str], env: Mapping[str, str], folder: Path) -> bool:
    """Whether a Python outside this checkout has an editable install of it, which no copy of the checkout inherits."""
    outside = (each for each in _site_packages(argv, env, folder) if not each.is_relative_to(folder))
    return any(str(folder) in _text(file) for each in outside for pattern in _EDITABLE for file in each.glob(pattern))


def _site_packages(argv: Sequence[str], env: Mapping[str, str], folder: Path) -> Iterator[Path]:
    """The package folders of each Python that the command names, that the clone holds, or that is first on PATH."""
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
