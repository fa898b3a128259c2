"""Reads commands for the files that they execute, and the files that they name.

`sh ci/test.sh` executes a file, and `grep -q x src/app.py` only reads one. The first decides a check, and the second is
what the check is about. Shell scripts, Makefiles and the scripts of a package.json are followed. This reads text and
runs nothing, so a path that is put together at run time is missed; `repository.test_paths` is for those.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import cast

_FILES_MAX = 200
_SHELL = re.compile(r"(ba|da|z|k)?sh|source|\.")
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|node|tsx|ts-node|deno|bun|ruby|perl|php|lua|Rscript|pwsh")
_BEFORE_A_COMMAND = re.compile(
    r"\w+=.*|-.*|\d+[smh]?|[!{]|if|then|else|elif|do|while|until|env|exec|time|timeout|nice|command|xvfb-run|npx|run"
    r"|uv|poetry|pipenv|pdm|hatch|bundle|coverage"
)
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_RECIPE_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "gmake": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    "rake": ("Rakefile",),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
}
_FOLDER_OPTIONS = ("cd", "pushd", "-C", "--directory", "--prefix", "--dir", "--cwd")
_SCRIPTS_FOLDER = re.compile(r"\$\(dirname [^)]*\)|\$\{?\w+\}?(?=/)|\$\(\w+\)(?=/)")


def _simple_commands(script: str) -> Iterator[list[str]]:
    for line in _SCRIPTS_FOLDER.sub(".", script.replace("\\\n", " ")).splitlines():
        lexer = shlex.shlex(line.strip().lstrip("@+"), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:  # A quotation that goes on in the next line.
            words = line.split()
        command: list[str] = []
        for word in (*words, ";"):
            if word.strip(";&|()"):
                command.append(word)
            elif command:
                yield command
                command = []


class Reach:
    """What some commands come to, in a tree whose files `read` gives."""

    def __init__(self, commands: Iterable[Sequence[str]], read: Callable[[str], str | None]) -> None:
        self.executed: set[str] = set()
        """Paths that are run, or would be if they existed."""
        self.named: set[str] = set()
        """Every word of the commands themselves, taken as a path."""
        self.commands: list[Sequence[str]] = []
        """Every simple command on the way, those in scripts too."""
        self._read = read
        self._followed: set[tuple[str, str]] = set()
        for command in commands:
            self._command(command, {"."}, own=True)

    def _script(self, text: str, folders: set[str], *, own: bool = False) -> None:
        for command in _simple_commands(text):
            self._command(command, folders, own=own)

    def _command(self, words: Sequence[str], folders: set[str], *, own: bool) -> None:
        """`folders` are those that it may be run in. They are not told apart, which errs toward more files."""
        self.commands.append(words)
        for option, value in pairwise(words):
            if option in _FOLDER_OPTIONS and len(folders) < 10:
                folders |= _paths(value, folders)
        if own:
            self.named.update(path for word in words for path in _spellings(word, folders))
        start = next((at for at, word in enumerate(words) if not _BEFORE_A_COMMAND.fullmatch(word)), None)
        if start is None:
            return
        program, rest = posixpath.basename(words[start]), words[start + 1 :]
        operands = [word for word in rest if not word.startswith("-")]
        if "/" in words[start] or start:
            self._execute(_paths(words[start], folders), folders)
        if program in _PACKAGE_MANAGERS:
            self._package_scripts(operands, folders)
        if _SHELL.fullmatch(program) and operands:
            inline = next((at for at, word in enumerate(rest[:-1]) if re.fullmatch(r"-[a-z]*c", word)), None)
            if inline is None:
                self._execute(
                    _paths(next((word for word in operands if word != "pipefail"), ""), folders), folders, True
                )
            else:
                self._script(rest[inline + 1], folders, own=own)
        elif _INTERPRETER.fullmatch(program) and operands and not {"-c", "-e", "--check"} & set(rest[:1]):
            self._execute(_spellings(operands[operands[0] == "run" and len(operands) > 1], folders), folders)
        elif program in _RECIPE_FILES or program in ("include", "-include"):
            given = [value for option, value in pairwise(rest) if option in ("-f", "--file")]
            for name in given or _RECIPE_FILES.get(program, operands):
                self._execute(_paths(name, folders), folders, True)

    def _execute(self, paths: set[str], folders: set[str], is_shell: bool = False) -> None:
        for path in sorted(paths):
            self.executed.add(path)
            text = self._read(path) if self._is_new(path, "") else None
            if text and (is_shell or path.endswith(".sh") or re.match(r"#!.*sh\b", text)):
                self._script(text, folders | {posixpath.dirname(path) or "."})

    def _package_scripts(self, names: Sequence[str], folders: set[str]) -> None:
        for path in sorted(_paths("package.json", folders)):
            try:
                scripts = cast(dict[str, object], dict(json.loads(self._read(path) or "")["scripts"]))
            except (ValueError, LookupError, TypeError):
                continue
            for name in (f"{when}{'test' if name == 't' else name}" for name in names for when in ("pre", "", "post")):
                if name in scripts and self._is_new(path, name):
                    self._script(str(scripts[name]), {posixpath.dirname(path) or "."})

    def _is_new(self, path: str, part: str) -> bool:
        new = (path, part) not in self._followed and len(self._followed) < _FILES_MAX
        self._followed.add((path, part))
        return new


def _paths(word: str, folders: Iterable[str]) -> set[str]:
    found = (posixpath.normpath(posixpath.join(folder, word)) for folder in folders)
    return {path for path in found if not path.startswith(("/", "../")) and path.isprintable()}


def _spellings(word: str, folders: Iterable[str]) -> set[str]:
    """Test runners also take `--option=path`, `path::test` and `package.module.Class`."""
    word = word.rpartition("=")[2].partition("::")[0]
    parts = word.split(".") if re.fullmatch(r"\w+(\.\w+)*", word) else []
    modules = ("/".join(parts[:size]) + ".py" for size in range(1, len(parts) + 1))
    return {path for spelling in (word, *modules) for path in _paths(spelling, folders)}
