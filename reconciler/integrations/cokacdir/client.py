"""One bot's command line. A call has succeeded if its JSON says so: old versions exit 0 whatever happens."""

import contextlib
import os
import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from reconciler import durable
from reconciler.config.guards.text import one_line
from reconciler.errors import Refused
from reconciler.files import read_key

T = TypeVar("T")

HISTORY_SINCE = (0, 5, 2)
KEY_FILE_SINCE = (0, 8, 1)
_CALL_S = 30
# The server posts a prompt to its chat as one message. If Telegram refuses that, the run is dropped in silence.
_PROMPT_UNITS_MAX = 4000
_SOONEST = "1m"  # It takes no seconds, and reads an absolute time in the server's zone.


class Declined(Refused):
    """The call is over, and did not succeed."""


class Unanswered(Refused):
    """The call was cut short, so it may or may not have had its effect."""


class _Status(msgspec.Struct):
    status: str
    message: str = ""


class _Schedule(msgspec.Struct):
    id: str
    prompt: str = ""


class _Schedules(msgspec.Struct):
    schedules: list[_Schedule]


def _last_json(output: bytes, shape: type[T]) -> T | None:
    for line in (output, *reversed(output.splitlines()[-20:])):
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(line, type=shape)
    return None


def says_ok(ran: subprocess.CompletedProcess[bytes]) -> bool | None:
    """None if it gave no status. Only stdout counts: a complaint on stderr may quote a prompt that holds JSON."""
    found = _last_json(ran.stdout, _Status)
    return found and found.status == "ok"


@dataclass(frozen=True)
class Bot:
    command: tuple[str, ...]
    chat_id: int
    key_file: Path
    env: dict[str, str]
    cwd: Path

    @cached_property
    def key(self) -> str:
        return read_key(self.key_file)

    @cached_property
    def version(self) -> tuple[int, ...] | None:
        found = re.search(rb"\b(\d{1,4})\.(\d{1,4})\.(\d{1,4})\b", self.run(*self.command, "--version").stdout)
        return tuple(map(int, found.groups())) if found else None

    @property
    def key_in_argv(self) -> bool:
        """Only a version that is known to be old gets it there."""
        return self.version is not None and self.version < KEY_FILE_SINCE

    def without_key(self, text: str) -> str:
        return text.replace(self.key, "[key]")

    def run(self, *argv: str, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[bytes]:
        try:
            ran = subprocess.run(
                argv,
                cwd=self.cwd,
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_CALL_S,
            )
        except OSError as error:
            raise Declined(f"{argv[0]} could not be started: {error.strerror}") from None
        except subprocess.TimeoutExpired:  # Its text holds the arguments, and so perhaps the key.
            raise Unanswered(f"{argv[0]} did not answer in {_CALL_S}s") from None
        if ran.returncode < 0:
            raise Unanswered(f"{argv[0]} was ended by signal {-ran.returncode}")
        return ran

    def credentials(self) -> tuple[str, ...]:
        key = self.key  # A key file that others can read is refused, whichever way the key goes.
        how = ("--key", key) if self.key_in_argv else ("--key-file", str(self.key_file))
        return "--chat", str(self.chat_id), *how

    def call(self, shape: type[T], flag: str, *arguments: str) -> T:
        ran = self.run(*self.command, flag, *arguments, *self.credentials())
        if says_ok(ran) and (reply := _last_json(ran.stdout, shape)) is not None:
            return reply
        if says_ok(ran):
            raise Unanswered(f"cokacdir {flag} answered ok, but not in the form that we know")
        error = _last_json(ran.stderr, _Status) or _last_json(ran.stdout, _Status)
        said = (error and error.message) or (ran.stderr or ran.stdout).decode(errors="replace")
        raise Declined(f"cokacdir {flag} failed: {one_line(self.without_key(said)) or 'it said nothing'}")

    def send_file(self, path: Path) -> None:
        self.call(dict[str, Any], "--sendfile", str(path))

    def schedule_once(self, heading: str, text: str, text_file: Path, intent: Path) -> str:
        """Have the bot run a prompt, and give the schedule's id. However often this is called, it registers one.

        cokacdir makes a new schedule for every call. So the file `intent` is made first, and whoever finds it there
        only looks for the heading among the waiting schedules. Raises Unanswered if that leaves it in doubt.

        A text that is too long for a prompt is left in `text_file`, and the prompt points there.
        """
        doubt: Refused = Unanswered("the call to cokacdir --cron was interrupted")
        if not os.path.lexists(intent):
            self.credentials()
            prompt = f"{heading}\n\n{text}".replace("\0", "")
            if len(prompt.encode("utf-16-le", "replace")) > 2 * _PROMPT_UNITS_MAX:
                durable.create(text_file, text.encode(errors="replace"), sync=True)
                prompt = (
                    f"{heading}\n\nYour instructions are in {text_file}. Read all of that file, and do what it says."
                )
            durable.create(intent, b"")
            durable.sync_folder(intent.parent)
            try:
                return self.call(_Schedule, "--cron", prompt, "--at", _SOONEST, "--once").id
            except Refused as error:
                doubt = error
        with contextlib.suppress(Refused):
            for schedule in self.call(_Schedules, "--cron-list").schedules:
                if schedule.prompt.startswith(heading):
                    return schedule.id
        raise doubt
