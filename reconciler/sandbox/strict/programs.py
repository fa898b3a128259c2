"""What programs outside the system's folders need to start: their own files, their interpreters and their libraries.

People install their tools in the home folder, and keep their secrets beside them: `~/.cargo/bin` and
`~/.cargo/credentials.toml`. So a program brings its installation into sight, and never simply the folder above it.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from reconciler.files import Unreadable, open_regular
from reconciler.sandbox.environment import home_of
from reconciler.sandbox.strict.system import PROGRAM_FOLDERS

_SCRIPT_BYTES_MAX = 64 * 1024
_INTERPRETER = re.compile(r"(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl")
_SCRIPT_SUFFIXES = (".sh", ".py", ".js", ".mjs", ".cjs", ".rb", ".pl")
_PATH_IN_SCRIPT = re.compile(r"(?<![\w./-])(?:~|\$HOME\"?|\$\{HOME\}\"?)?/[\w.@+/-]+")
_BESIDE_BIN = ("bin", "lib", "lib64", "libexec", "include")
_MARKS_OF_A_TOOLCHAIN = ("conda-meta", "pkg/tool", "jmods", "lib/modules", "bin/m2.conf", "bin/flutter", "Cellar")
"""A folder with one of these is shown whole: Conda, Go, a JDK, a JRE, Maven, Flutter or Homebrew."""
_BESIDE_SHIMS = ("versions", "version", "libexec", "pyenv.d", "rbenv.d", "plugins", "installs")
_MOVED_BY = {
    "JAVA_HOME": ("",),
    "GOROOT": ("",),
    "RUSTUP_HOME": ("toolchains", "settings.toml"),
    "PYENV_ROOT": _BESIDE_SHIMS,
    "PLAYWRIGHT_BROWSERS_PATH": ("",),
}
_SYSTEM = tuple(f"{folder}/" for folder in PROGRAM_FOLDERS)
_TOOLCHAINS = (
    *(".local/share/uv/python", ".pyenv/versions", ".pyenv/version", ".pyenv/libexec", ".pyenv/pyenv.d"),
    *(".rustup/toolchains", ".rustup/settings.toml", ".rbenv/versions", ".rbenv/version", ".rbenv/libexec"),
    *(".asdf/installs", ".asdf/plugins", ".tool-versions", ".local/share/mise/installs", ".volta/tools"),
)
"""Version managers choose among these as they run, so no link leads to them."""


class Needs:
    """`paths` are as they were spelled, since the links on the way to them are needed too."""

    def __init__(self, env: Mapping[str, str], untrusted: Sequence[Path]) -> None:
        """Nothing within `untrusted` is looked at: an agent could point it at any file of the operator's."""
        self.paths: set[Path] = set()
        self._env, self._home = env, home_of(env)
        self._untrusted = tuple(f"{os.path.realpath(path)}/" for path in untrusted)
        self._programs: set[str] = set()

    def _is_trusted(self, path: str) -> bool:
        folder = os.path.realpath(os.path.dirname(path))
        return os.path.isabs(path) and not any(f"{each}/".startswith(self._untrusted) for each in (folder, path))

    def add(self, paths: Iterable[Path]) -> None:
        self.paths.update(path for path in paths if os.path.exists(path))

    def add_search_path(self) -> None:
        """The agent's tools: each folder of PATH, with whatever its links lead to."""
        self.add(self._home / name for name in _TOOLCHAINS)
        for variable, names in _MOVED_BY.items():
            if self._is_trusted(top := self._env.get(variable, "")):
                self.add(Path(top, name) for name in names)
        folders = [folder for folder in self._env.get("PATH", "").split(":") if self._is_trusted(folder)]
        self.add(map(Path, folders))
        for folder in set(map(os.path.realpath, folders)):
            self.add(self._installation(Path(folder)))
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_symlink() and _leads_elsewhere(entry.path) and os.access(entry, os.X_OK):
                        self._add_program(entry.path, follow_script=False)

    def add_command(self, argv: Sequence[str]) -> None:
        """Its program, and the script of an interpreter. Any other file that it names is data, and stays hidden."""
        if not argv:
            return
        self._add_program(shutil.which(argv[0], path=self._env.get("PATH")) or "")
        script = next((word for word in argv[1:] if not word.startswith("-")), "")
        is_script = self._is_trusted(script) and (script.endswith(_SCRIPT_SUFFIXES) or _head(script).startswith("#!"))
        if is_script and _INTERPRETER.fullmatch(os.path.basename(argv[0])):
            self._add_program(script)

    def _add_program(self, path: str, *, follow_script: bool = True) -> None:
        if not self._is_trusted(path) or not os.path.isfile(path) or (follow_script and path in self._programs):
            return
        real = Path(os.path.realpath(path))
        self.add([Path(path), *self._installation(real.parent)])
        if os.path.exists(Path(path).parent.parent / "pyvenv.cfg"):
            self.add(self._installation(Path(path).parent))
        if not follow_script:
            return
        self._programs.add(path)
        text = _head(str(real))
        if text.startswith("#!"):
            words = [word for word in text.partition("\n")[0][2:].split() if not word.startswith("-")]
            for word in words[:2]:
                self._add_program(shutil.which(word, path=self._env.get("PATH")) or "")
        for named in set(_PATH_IN_SCRIPT.findall(text)):
            # A wrapper's own programs. A mode alone proves nothing, since some file systems call every file executable.
            named = named if named.startswith("/") else f"{self._home}/{named.partition('/')[2]}"
            if (
                not named.startswith(_SYSTEM)
                and os.access(named, os.X_OK)
                and _head(named).startswith(("#!", "\x7fELF"))
            ):
                self._add_program(named)

    def _installation(self, folder: Path) -> list[Path]:
        """The folders that the programs in this folder need."""
        if packages := [each for each in (folder, *folder.parents) if each.name == "node_modules"]:
            return packages[-1:]
        prefix = folder.parent
        if folder.name == "shims":
            return [prefix / name for name in _BESIDE_SHIMS]
        if folder.name != "bin" and Path("/opt") in folder.parents:  # As a browser or an SDK is installed.
            return [folder]
        if folder.name != "bin" or prefix == self._home.resolve():
            return []
        if os.path.exists(prefix / "pyvenv.cfg"):
            python = Path(os.path.realpath(folder / "python"))
            base = self._installation(python.parent) if python.parent != folder else []
            return [prefix, *base, folder / "python"]
        if any(os.path.exists(prefix / mark) for mark in _MARKS_OF_A_TOOLCHAIN):
            return [prefix]
        # Programs keep their data in `share`, but `~/.local/share` and `/srv/share` are people's own.
        data = [] if prefix.name == ".local" or prefix.parent == Path("/") else ["share"]
        return [prefix / name for name in (*_BESIDE_BIN, *data)]


def _leads_elsewhere(link: str) -> bool:
    """Whether a link leaves its folder and the system's. /usr/bin has hundreds, so they are not followed to the end."""
    if "/" not in (target := os.readlink(link)):
        return False
    if target.startswith("/etc/alternatives/") and os.path.islink(target):
        target = os.readlink(link := target)
    return not os.path.normpath(os.path.join(os.path.dirname(link), target)).startswith(_SYSTEM)


def _head(path: str) -> str:
    """A script's text, or the first bytes of any other file."""
    try:
        with open(open_regular(os.path.realpath(path)), "rb") as file:
            data = file.read(_SCRIPT_BYTES_MAX)
    except (OSError, Unreadable, ValueError):
        return ""
    return os.fsdecode(data[:4] if b"\0" in data else data)
