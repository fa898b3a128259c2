"""Keeps the dashboard's token from being guessed, or read in a log. It needs none of the `web` extra."""

import os
import stat

from reconciler.errors import Refused
from reconciler.store.context import Context

_CHARACTERS_MIN = 16
HOW_TO_CHOOSE = "set RECONCILE_WEB_TOKEN to the output of `python3 -c 'import secrets; print(secrets.token_urlsafe())'`"


def chosen_token(context: Context) -> str:
    """The token that the operator has set, in the environment or in `env_file`. It is empty if they have set none."""
    return context.environment.get("RECONCILE_WEB_TOKEN", "").strip()


def token_problem(token: str) -> str | None:
    """Why `serve` refuses a chosen token."""
    if 0 < len(token) < _CHARACTERS_MIN:
        return f"RECONCILE_WEB_TOKEN is short enough to guess: `serve` needs at least {_CHARACTERS_MIN} characters"
    return None


def make_output_private() -> None:
    """Make sure that no other user can read a token in our standard output later on, or else raise Refused."""
    output = os.fstat(1)
    if os.environ.get("JOURNAL_STREAM") == f"{output.st_dev}:{output.st_ino}":
        raise Refused(f"a new token would be printed to the journal, where others can read it; {HOW_TO_CHOOSE}")
    if stat.S_ISREG(output.st_mode) and output.st_mode & 0o077:
        try:
            os.fchmod(1, output.st_mode & 0o700)
        except OSError:
            raise Refused(f"a new token would be printed to a file that others can read; {HOW_TO_CHOOSE}") from None
