"""Gives the gateway the present access token of a CLI's subscription login.

The file is read for each request, since the operator's own sessions replace it. We never use the refresh token: it
may work only once, so renewal is left to the vendor's CLI, which agrees on that with its other sessions.
"""

import base64
import contextlib
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from reconciler.sandbox.egress.policy import SavedLogin

_RENEW_WITHIN_S = 240  # Each CLI renews a token that has less than five minutes left.
_RENEWAL_TIMEOUT_S = 60
_REST_AFTER_FAILURE_S = 30
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, msgspec.ValidationError)


class Token(Struct, kw_only=True):
    access_token: str = ""
    expires_at: float | None = None
    plan: str = ""
    tier: str = ""
    account: str = ""
    """The ChatGPT account that requests are made for."""

    @property
    def is_due(self) -> bool:
        return self.expires_at is not None and self.expires_at - time.time() < _RENEW_WITHIN_S


def _claudes(saved: Any) -> Token:
    login = saved["claudeAiOauth"]
    return Token(
        access_token=login["accessToken"],
        expires_at=_seconds(login.get("expiresAt")),
        plan=login.get("subscriptionType") or "",
        tier=login.get("rateLimitTier") or "",
    )


def _codexs(saved: Any) -> Token:
    login = saved["tokens"]
    about = _claims(login.get("id_token")).get("https://api.openai.com/auth", {})
    return Token(
        access_token=login["access_token"],
        expires_at=_claims(login["access_token"]).get("exp"),
        plan=about.get("chatgpt_plan_type") or "",
        account=login.get("account_id") or about.get("chatgpt_account_id") or "",
    )


def _geminis(saved: Any) -> Token:
    return Token(access_token=saved["access_token"], expires_at=_seconds(saved.get("expiry_date")))


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def _claims(token: Any) -> Any:
    """What a JSON Web Token says of itself. It is the operator's own, so its signature is not checked."""
    with contextlib.suppress(*_MALFORMED):
        return dict(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")))
    return {}


def read_token(cli: str, file: Path) -> Token | None:
    """None if the file holds no login that a header could carry."""
    read = {"claude": _claudes, "codex": _codexs, "gemini": _geminis}[cli]
    with contextlib.suppress(OSError, *_MALFORMED):
        token = msgspec.convert(asdict(read(json.loads(file.read_bytes()))), Token)
        if token.access_token and (text := token.access_token + token.account).isascii() and text.isprintable():
            return token
    return None


class Login:
    def __init__(self, saved: SavedLogin) -> None:
        self._saved, self._file = saved, Path(saved.file)
        self._token = Token(access_token="logged-out")
        self._next_renewal = 0.0

    def token(self) -> Token:
        """One that could not be renewed is still sent. The vendor's refusal then holds the task as a dead login."""
        if self._read().is_due and self._saved.renewal:
            from filelock import FileLock, Timeout

            # Every attempt on the machine has a gateway, and those that come second find the work done.
            lock = FileLock(self._file.with_name(".reconciler-renewal.lock"), timeout=2 * _RENEWAL_TIMEOUT_S)
            with contextlib.suppress(Timeout, OSError), lock:
                if self._read().is_due and time.monotonic() >= self._next_renewal:
                    self._renew()
        return self._token

    def _read(self) -> Token:
        """The last token stands while the file is being written."""
        self._token = read_token(self._saved.cli, self._file) or self._token
        return self._token

    def _renew(self) -> None:
        # The CLI takes settings and hooks from the folder in which it starts, and ours is the agent's clone.
        with contextlib.suppress(subprocess.TimeoutExpired, OSError), tempfile.TemporaryDirectory() as empty:
            subprocess.run(
                self._saved.renewal,
                cwd=empty,
                env=self._saved.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_RENEWAL_TIMEOUT_S,
            )
        self._next_renewal = time.monotonic() + (_REST_AFTER_FAILURE_S if self._read().is_due else 0)
