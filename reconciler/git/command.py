"""Runs git so that nothing which was planted in a repository or inherited from a shell can steer it."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.errors import Interrupted, Refused, RemoteFailed

_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"),
    "safe.bareRepository=all",  # We open only repositories that the operator has named, as `explicit` asks.
)
# By default git reads any file of up to 512 MiB into memory, and maps whole packs. With these it streams them.
_BOUNDED_MEMORY = ("core.bigFileThreshold=16m", "core.packedGitWindowSize=16m", "core.packedGitLimit=64m")
_HELPER_KILLED = re.compile(rb"^error: .* died of signal (9|15)$", re.MULTILINE)
_NO_ANSWER = re.compile(
    rb"unable to access 'https?://|unable to (connect to|look up) |RPC failed|remote end hung up"
    rb"|^ssh: (connect to host|Could not resolve)|Connection (reset|closed) by",
    re.MULTILINE,
)
_KEPT = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_PROXY", "GIT_ALLOW_PROTOCOL")
_FIXED = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_GRAFT_FILE": "", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_UNCONFIGURED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "PATH": os.environ.get("PATH", os.defpath),
}


class GitFailed(Refused):
    """Git said no. The message holds its words."""


class RemoteGitFailed(GitFailed, RemoteFailed):
    """A command that talks to a remote has failed."""


class RemoteUnreachable(RemoteGitFailed):
    """The server or the network is at fault, so the same command may succeed later."""


class GitKilled(Interrupted):
    """A git command was killed, and had no chance to remove its locks."""


@dataclass(frozen=True)
class Git:
    folder: Path
    environment: Mapping[str, str]

    @classmethod
    def configured(cls, folder: Path) -> Self:
        """With the operator's settings and credentials, for their own repository."""
        kept = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name.startswith(_KEPT)}
        return cls(folder, kept | _FIXED)

    @classmethod
    def unconfigured(cls, folder: Path) -> Self:
        """With nobody's settings, so that no filter, driver or helper exists."""
        return cls(folder, _UNCONFIGURED | _FIXED)

    def using(self, **variables: str | Path) -> Self:
        return replace(self, environment={**self.environment, **{k: str(v) for k, v in variables.items()}})

    def on_files(self, folder: Path) -> Self:
        return replace(self.using(GIT_WORK_TREE=folder), folder=folder)

    def _argv(self, arguments: Iterable[str]) -> list[str]:
        settings = (*_SETTINGS, *_BOUNDED_MEMORY, "core.fsync=all")
        return ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]

    def run(
        self, *arguments: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)
    ) -> subprocess.CompletedProcess[bytes]:
        done = subprocess.run(
            self._argv(arguments), cwd=self.folder, env=self.environment, input=stdin, capture_output=True
        )
        if done.returncode not in ok or (done.returncode and _HELPER_KILLED.search(done.stderr)):
            command = next(word for word in arguments if word[0] != "-" and "=" not in word)
            raise failure(command, done.returncode, done.stderr)
        return done

    def start(self, *arguments: str, errors: IO[bytes] | int = subprocess.PIPE) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            self._argv(arguments), cwd=self.folder, env=self.environment, stdin=pipe, stdout=pipe, stderr=errors
        )

    @contextlib.contextmanager
    def talking(self, command: str, *arguments: str) -> Generator[subprocess.Popen[bytes]]:
        """A git process that answers line by line. Whatever goes wrong because it was killed is raised as that."""
        process = self.start(command, *arguments)
        try:
            with process:
                yield process
        except (GitFailed, OSError):
            # SIGPIPE comes from our own hanging up.
            if process.wait() != -signal.SIGPIPE and _killed_by(process.returncode, b""):
                raise failure(command, process.returncode, b"") from None
            raise

    def text(self, *arguments: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin, ok=ok).stdout).removesuffix("\n")

    def fields(self, *arguments: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.run(*arguments, stdin=stdin, ok=ok).stdout).split("\0")[:-1]

    def holds(self, *arguments: str) -> bool:
        return self.run(*arguments, ok=(0, 1)).returncode == 0


def _killed_by(code: int, errors: bytes) -> int:
    """The signal that ended git, one of its helpers, or the git under a wrapper script. Zero if none did."""
    if code - 128 in (signal.SIGKILL, signal.SIGTERM):
        return code - 128
    return int(helper[1]) if (helper := _HELPER_KILLED.search(errors)) else max(0, -code)


def failure(command: str, code: int, errors: bytes) -> GitFailed | GitKilled:
    if number := _killed_by(code, errors):
        return GitKilled(f"git {command} was killed by signal {number}")
    lines = [line for line in errors.decode(errors="replace").splitlines() if not line.startswith("hint:")]
    kind = GitFailed
    if command in ("fetch", "push", "ls-remote"):
        kind = RemoteUnreachable if _NO_ANSWER.search(errors) else RemoteGitFailed
    return kind(f"git {command} failed: {one_line(redact(' '.join(lines)), 400)}")


def nul_separated(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
