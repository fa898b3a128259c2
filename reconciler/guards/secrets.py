"""Finds credentials in text. A finding never carries the secret itself."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple


class Secret(NamedTuple):
    kind: str
    line: int


_SHAPES = {
    "AWS access key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "private key": r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[\s\\]{1,80}[A-Za-z0-9+/=]{16,}){0,200}",
    "GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})",
    "GitLab token": r"\bglpat-[\w-]{20,}",
    "model API key": r"\bsk-(?=[\w-]{0,200}[A-Z0-9])(?:(?:ant|proj|svcacct|or)-[\w-]{20,}|[A-Za-z0-9]{20,})",
    "Google API key": r"\bAIza[\w-]{35}",
    "Slack token": r"\bxox[abeprs]-[A-Za-z0-9-]{10,}",
    "Stripe key": r"\b[sr]k_live_[A-Za-z0-9]{16,}",
    "npm token": r"\bnpm_[A-Za-z0-9]{36}",
    "Telegram bot token": r"(?<![0-9])[0-9]{8,12}:[\w-]{35}(?![\w-])",
    "JSON web token": r"(?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
    "bearer token": r"\bBearer (?=[\w.~+/-]{0,200}[0-9])[\w.~+/-]{24,}",
}
_ASSIGNMENT = (
    r"(?i)(?P<name>password|passwd|secret|(?:api|access|secret|account)[_-]?key|token)"
    r"""["']?(?P<sign>[ \t]{0,4}[=:][ \t]{0,4})(?P<quote>["']?)(?P<value>[^\s"'`,;&\\]{4,400})"""
)
_URL_PASSWORD = r"://[^\s/:@]{1,100}:(?P<value>[^\s/@]{4,200})@"
# A reference to a secret, a stand-in for one, or code.
_NOT_A_VALUE = (
    r"(?i)^[$<{%\[(*.=:/~-]|[(\[]|^x+$|^(?:none|null|true|false|pass|password|secret|string)\W*$"
    r"|your|example|changeme|placeholder|redacted|dummy|^[a-z_]+(?:\.[a-z_]\w*)+\W*$"
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _is_assigned_secret(match: re.Match[str]) -> bool:
    value = match["value"].rstrip(")]}.")
    if not value.isascii() or _compiled(_NOT_A_VALUE).search(value):
        return False
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    if match["name"].lower() not in ("password", "passwd"):
        return mixed and len(value) >= 16
    if match["sign"] == "=" and not match["quote"]:
        return "pass" not in value.lower() or mixed  # `password=db_password` is code.
    return len(value) >= 6 and (mixed or bool(match["quote"] and "=" in match["sign"]))


def _spans(text: str) -> Iterator[tuple[int, int, str]]:
    for kind, shape in _SHAPES.items():
        for match in _compiled(shape).finditer(text):
            yield *match.span(), kind
    for match in _compiled(_ASSIGNMENT).finditer(text):
        if _is_assigned_secret(match):
            yield *match.span("value"), match["name"].lower()
    for match in _compiled(_URL_PASSWORD).finditer(text):
        if not _compiled(_NOT_A_VALUE).search(match["value"]):
            yield *match.span("value"), "password in a URL"


def find_secrets(text: str) -> list[Secret]:
    """At most one finding to a line, in order."""
    found: dict[int, Secret] = {}
    line, position = 1, 0
    for start, _, kind in sorted(_spans(text)):
        line += text.count("\n", position, start)
        position = start
        found.setdefault(line, Secret(kind, line))
    return list(found.values())


def redact(text: str) -> str:
    parts: list[str] = []
    position = 0
    for start, end, _ in sorted(_spans(text)):
        if start >= position:
            parts += [text[position:start], "[redacted]"]
        position = max(position, end)
    return "".join(parts) + text[position:]
