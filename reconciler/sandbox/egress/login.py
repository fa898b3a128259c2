"""Gives the gateway the present access token of Claude Code's subscription login.

The file is read for each request, since the operator's own sessions replace it. We never use the refresh token: it
works only once, so renewal is left to the vendor's CLI, which agrees on that with its other sessions.
"""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from reconciler.sandbox.egress.policy import SavedLogin

_RENEW_WITHIN_S = 240  # Claude Code renews a token that has less than five minutes left.
_RENEWAL_TIMEOUT_S = 60
_REST_AFTER_FAILURE_S = 30


class Token(Struct, rename="camel"):
    access_token: str = ""
    expires_at: float | None = None
    """In milliseconds."""
    subscription_type: str | None = None
    rate_limit_tier: str | None = None

    @property
    def is_due(self) -> bool:
        return self.expires_at is not None and self.expires_at / 1000 - time.time() < _RENEW_WITHIN_S


class _File(Struct, rename="camel"):
    claude_ai_oauth: Token


def read_token(file: Path) -> Token | None:
    """None if the file holds no login that a header could carry."""
    with contextlib.suppress(OSError, msgspec.DecodeError):
        token = msgspec.json.decode(file.read_bytes(), type=_File).claude_ai_oauth
        if (text := token.access_token) and text.isascii() and text.isprintable():
            return token
    return None


class Login:
    def __init__(self, saved: SavedLogin) -> None:
        self._saved, self._file = saved, Path(saved.file)
        self._token = Token(access_token="logged-out")
        self._next_renewal = 0.0

    def access_token(self) -> str:
        """One that could not be renewed is still sent. The vendor's refusal then holds the task as a dead login."""
        if self._read().is_due and self._saved.renewal:
            from filelock import FileLock, Timeout

            # Every attempt on the machine has a gateway, and those that come second find the work done.
            lock = FileLock(self._file.with_name(".reconciler-renewal.lock"), timeout=2 * _RENEWAL_TIMEOUT_S)
            with contextlib.suppress(Timeout, OSError), lock:
                if self._read().is_due and time.monotonic() >= self._next_renewal:
                    self._renew()
        return self._token.access_token

    def _read(self) -> Token:
        """The last token stands while the file is being written."""
        self._token = read_token(self._file) or self._token
        return self._token

    def _renew(self) -> None:
        # The CLI takes settings and hooks from the folder in which it starts, and ours is the agent's clone.
        with contextlib.suppress(subprocess.TimeoutExpired, OSError), tempfile.TemporaryDirectory() as empty:
            subprocess.run(
                self._saved.renewal,
                cwd=empty,
                env=self._saved.variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_RENEWAL_TIMEOUT_S,
            )
        self._next_renewal = time.monotonic() + (_REST_AFTER_FAILURE_S if self._read().is_due else 0)
