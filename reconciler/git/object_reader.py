"""Answers any number of questions about objects with one git process, since starting one costs more than answering."""

import contextlib
import os
import subprocess
from pathlib import Path
from typing import IO, NamedTuple, NoReturn

from reconciler.git.command import Git, failure

_CONTENT_BYTES_MAX = 16 * 1024 * 1024
_PIECE_BYTES = 1024 * 1024
_ERROR_BYTES_MAX = 400


class Found(NamedTuple):
    hash: str
    size: int


class ObjectReader:
    """A name is any that git knows, such as `COMMIT^` or `TREE:path`. It is for one thread."""

    def __init__(self, git: Git, errors: Path) -> None:
        """Git may complain at each question and still answer, which would fill a pipe. So that goes to a file."""
        self._git, self._errors = git, errors
        self._process: subprocess.Popen[bytes] | None = None

    def look_up(self, name: str) -> Found | None:
        return self._ask("info", name)

    def content(self, name: str) -> bytes:
        """Cut off at a limit. An object that does not exist is empty."""
        if (found := self._ask("contents", name)) is None:
            return b""
        content = self._answers.read(min(found.size, _CONTENT_BYTES_MAX))
        left = found.size + 1 - len(content)  # A line break follows it.
        while left:
            left -= len(self._answers.read(min(_PIECE_BYTES, left)) or self._broke_off())
        return content

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(BrokenPipeError), process:
                pass  # Leaving the block closes its pipes, and git then exits.

    @property
    def _answers(self) -> IO[bytes]:
        assert self._process
        assert self._process.stdout
        return self._process.stdout

    def _ask(self, command: str, name: str) -> Found | None:
        if "\n" in name:  # It would be two questions, and every later answer would belong to the one before.
            return None
        # Between two questions it may have been ended, with the other processes that a check has left.
        if self._process is None or self._process.poll() is not None:
            self.close()
            with open(self._errors, "wb") as errors:
                self._process = self._git.start("cat-file", "--batch-command", errors=errors)
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(os.fsencode(f"{command} {name}\n"))
            self._process.stdin.flush()
        words = self._answers.readline().split() or self._broke_off()
        return Found(words[0].decode(), int(words[2])) if words[-1].isdigit() else None

    def _broke_off(self) -> NoReturn:
        assert self._process
        raise failure("cat-file", self._process.wait(), self._errors.read_bytes()[-_ERROR_BYTES_MAX:])
