"""Finds, without running them, the files that some commands name, and whether they may read which task they are for."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template

from reconciler.config.compiled import Argv
from reconciler.files import Unreadable, read_regular
from reconciler.git.command import nul_separated
from reconciler.sandbox.environment import home_of

TASK_VARIABLES = "RECONCILE_(TASK|ATTEMPT)([^A-Z_]|$)"
"""A regular expression that Python, grep and git all read alike."""
_SEARCH_S = 60
_SCRIPT_BYTES_MAX = 256 * 1024
_PROGRAM_BYTES_MAX = 512 * 1024 * 1024
_WORDS = (re.compile(r"""[^\s"'`;:,|&<>()\[\]{}=]+"""), re.compile(r'"([^"\n]+)"'), re.compile(r"'([^'\n]+)'"))


class Mentions:
    """The words of some commands, the programs and files that those name, and what their scripts name in turn."""

    def __init__(self, commands: Sequence[Argv], env: Mapping[str, str], folder: Path) -> None:
        self._env, self._folder = env, folder.resolve()
        words = [word for argv in commands for word in argv]
        self.texts = [" ".join(argv) for argv in commands]
        """Each command, and the text of each script that is the project's or the operator's, and no tool on PATH."""
        self._given = {os.path.realpath(self._folder / word) for word in words if "\0" not in word}
        self.folders = [word for word in words if os.path.isabs(word) and os.path.isdir(word)]
        """Those that a command is given by their whole path, such as a folder of acceptance tests."""
        self._files: set[Path] = set()
        tools = {os.path.realpath(each) for each in env.get("PATH", os.defpath).split(os.pathsep)}
        ahead = [(word, self._folder, False) for word in words]
        while ahead:
            text, beside, in_a_tool = ahead.pop()
            for place in self._named_in(text, beside):
                if (file := place.resolve()) in self._files:
                    continue
                self._files.add(file)
                if script := self._script(file):
                    is_tool = in_a_tool or os.path.realpath(place.parent) in tools
                    self.texts += [] if is_tool else [script]
                    ahead.append((script, file.parent, is_tool))

    def _named_in(self, text: str, beside: Path) -> Iterator[Path]:
        text = Template(text).safe_substitute(self._env).replace("~/", f"{home_of(self._env)}/")
        for word in {text, *(word for pattern in _WORDS for word in pattern.findall(text))}:
            # The last is for `$(dirname "$0")/helper`.
            places = (os.path.join(self._folder, word), f"{beside}/{word}")
            for place in (shutil.which(word, path=self._env.get("PATH", os.defpath)), *places):
                # The files of /proc have no size, and reading some of them never ends.
                if place and os.path.isfile(place) and 0 < os.path.getsize(place) <= _PROGRAM_BYTES_MAX:
                    yield Path(place)

    def _is_program(self, file: Path) -> bool:
        return str(file) in self._given or file.suffix in (".sh", ".bash") or os.access(file, os.X_OK)

    def _script(self, file: Path) -> str:
        try:
            data = read_regular(file, _SCRIPT_BYTES_MAX) if self._is_program(file) else b""
        except (OSError, Unreadable):
            return ""
        return "" if b"\0" in data else os.fsdecode(data)

    @property
    def outside_programs(self) -> list[Path]:
        """Those of the programs and scripts that are not in the checkout."""
        return sorted(file for file in self._files if self._is_program(file) and not file.is_relative_to(self._folder))

    def may_read_the_task(self, within: Sequence[str]) -> bool:
        """Whether the task's variables are spelled out in any of this, or `within` these paths, from the checkout."""
        if any(re.search(TASK_VARIABLES, text) for text in (*self.texts, *self._env.values())):
            return True
        grep = ("grep", "-rlE", "--exclude-dir=.git", "--devices=skip", "-e", TASK_VARIABLES, "--")
        paths = nul_separated([*within, *map(str, self._files)])
        argv = ["timeout", "--verbose", str(_SEARCH_S), "xargs", "-0r", *grep]
        env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
        found = subprocess.run(argv, input=paths, cwd=self._folder, env=env, capture_output=True)
        return bool(found.stdout or found.stderr)  # What cannot be searched may hold them.
