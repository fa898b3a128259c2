"""Finds credentials in text. A finding never carries the secret itself."""

import re
import string
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from reconciler.config.guards.samples import is_local_word, is_sample, is_sample_header, is_sample_login


class Secret(NamedTuple):
    kind: str
    line: int

    @property
    def rule(self) -> str:
        return _rule_of(self.kind)


_SHAPES = {
    "AWS access key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "private key": r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[\s\\]{1,80}[A-Za-z0-9+/=]{16,}){0,200}",
    "GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})",
    "GitLab token": r"\bglpat-[\w-]{20,}",
    "model API key": (r"\bsk-(?<!-sk-)(?=[\w-]{0,200}[A-Z0-9])(?:(?:ant|proj|svcacct|or)-[\w-]{20,}|[A-Za-z0-9]{20,})"),
    "Google API key": r"\bAIza[\w-]{35}",
    "Slack token": r"\bxox[abeprs]-[A-Za-z0-9-]{10,}",
    "Stripe key": r"\b[sr]k_live_[A-Za-z0-9]{16,}",
    "Hugging Face token": r"\bhf_[A-Za-z0-9]{34}\b",
    "PyPI token": r"\bpypi-AgE[\w-]{50,}",
    "chat webhook": r"(?:slack\.com/services/T\w{6,12}/B\w{6,12}|discord\.com/api/webhooks/\d{17,20})/[\w-]{20,}",
    "npm token": r"\bnpm_[A-Za-z0-9]{36}",
    "Telegram bot token": r"(?<![0-9])[0-9]{8,12}:[\w-]{35}(?![\w-])",
    "JSON web token": r"(?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
    "bearer token": r"\bBearer (?=[\w.~+/-]{0,200}[0-9])[\w.~+/-]{24,}",
}
_CUES = {
    "AWS access key": "akia asia",
    "GitHub token": "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
    "GitLab token": "glpat-",
    "model API key": "sk-",
    "Google API key": "aiza",
    "Slack token": "xox",
    "Stripe key": "k_live_",
    "Hugging Face token": "hf_",
    "PyPI token": "pypi-age",
    "chat webhook": "slack.com/services discord.com/api",
    "npm token": "npm_",
    "Telegram bot token": "00000000:",
    "JSON web token": ".eyj",
    "bearer token": "bearer",
    "password": "passw passphrase 비밀번호 패스워드",
    "token": "secret key token",
    "password in a URL": "://",
}
"""Words of which every match holds one, once both are `_folded`. Only the lines that have one are searched.

Finding a word is some twenty times quicker than trying a pattern at each character. A kind that spans lines has none.
"""
_FOLDING = bytes.maketrans(string.ascii_uppercase.encode() + b"123456789", string.ascii_lowercase.encode() + b"0" * 9)
_VALUE = r"""(?P<quote>["']?)(?P<value>[^\s"'`,;&\\]{4,400})"""
_SIGN = r"""["']?(?P<sign>[ \t]{0,4}[=:][ \t]{0,4})"""
_ASSIGNMENTS = (
    ("password", rf"(?i)(?:password|passwd|passphrase|비밀번호|패스워드){_SIGN}{_VALUE}"),
    ("password", rf"""--password["']?(?P<sign>,? ){_VALUE}"""),
    ("token", rf"(?i)(?:secret|(?:api|access|secret|account)[_-]?key|token){_SIGN}{_VALUE}"),
    ("password in a URL", r"://(?P<user>[^\s/:@]{0,100}):(?P<value>[^\s/@]{4,200})@(?P<host>\[::1\]|[\w.-]{0,255})"),
)
# A reference to a secret, a type or an algorithm, or code.
_NOT_A_VALUE = (
    r"(?i)^[$<{%\[(*.=:/~-]|[(\[]|^[a-z_]+(?:\.[a-z_]\w*)+\W*$"
    r"|^(?:x+|none|null|true|false|(?:my)?pass|password|secret|token|string"
    r"|(?:argon2|sha-?\d|pbkdf2|base64|utf-?8)[\w-]*)\W*$"
)
_STAND_IN = r"(?i)your|example|changeme|placeholder|redacted|dummy"
_VARIABLE = r"^(?:[A-Za-z_]+_(?i:pass)|[a-z]+Pass|(?i:pass(?:word)?_))[A-Za-z_]*$"
_KEY_LENGTH = 32


def _rule_of(kind: str) -> str:
    return kind.lower().replace(" ", "-")


SECRET_RULES = tuple(map(_rule_of, [*_SHAPES, *dict(_ASSIGNMENTS)]))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _is_secret(kind: str, match: re.Match[str]) -> bool:
    value = match["value"].rstrip(")]}.")
    if not value.isascii() or _compiled(_NOT_A_VALUE).search(value):
        return False
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    if _compiled(_STAND_IN).search(value) and not (mixed and len(value) >= _KEY_LENGTH):
        return False
    if kind != "password":
        return kind != "token" or (mixed and len(value) >= 16)
    if match["sign"] == "=" and not match["quote"]:
        return not _compiled(_VARIABLE).match(value)  # `password=db_password` is code.
    return len(value) >= 6 and (mixed or bool(match["quote"] and "=" in match["sign"]))


def _is_sample(kind: str, match: re.Match[str]) -> bool:
    value, text = match["value"].rstrip(")]}."), match.string
    if kind == "password in a URL":
        return is_sample_login(match["user"], value, match["host"].rstrip("."))
    before, after = text[max(0, match.start() - 200) : match.start()], text[match.end() : match.end() + 200]
    return is_sample(value) or is_local_word(value, before.rpartition("\n")[2] + " " + after.partition("\n")[0])


def _folded(text: str) -> bytes:
    """One byte for each character: letters in lower case, digits as 0, and whatever is not ASCII as `?`."""
    return text.encode("ascii", "replace").translate(_FOLDING)


_FOLDED_CUES = [(cue, kind) for kind, cues in _CUES.items() for cue in _folded(cues).split()]
_WITHOUT_CUES = {*_SHAPES, *dict(_ASSIGNMENTS)} - _CUES.keys()


def _stretches(text: str) -> dict[str, dict[int, int]]:
    """For each kind that the text may hold, the start and the end of each stretch that must be searched."""
    folded, stretches = _folded(text), {kind: {0: len(text)} for kind in _WITHOUT_CUES}
    for cue, kind in _FOLDED_CUES:
        end = 0
        while (found := folded.find(cue, end)) >= 0:
            end = folded.find(b"\n", found) + 1 or len(text)
            stretches.setdefault(kind, {})[folded.rfind(b"\n", 0, found) + 1] = end
    return stretches


def _matches(pattern: str, text: str, stretches: dict[int, int]) -> Iterator[re.Match[str]]:
    for start in sorted(stretches):
        yield from _compiled(pattern).finditer(text, start, stretches[start])


def _spans(text: str, *, samples: bool) -> list[tuple[int, int, str]]:
    """In order; of two that start together, a known shape comes first."""
    stretches = _stretches(text)
    shapes = ((kind, shape) for kind, shape in _SHAPES.items() if kind in stretches)
    spans = [(*match.span(), kind) for kind, shape in shapes for match in _matches(shape, text, stretches[kind])]
    if not samples:  # Any word may follow `Bearer`, so that is no shape of a key.
        spans = [span for span in spans if not is_sample_header(text[span[0] : span[1]])]
    for kind, pattern in (each for each in _ASSIGNMENTS if each[0] in stretches):
        spans += [
            (*match.span("value"), kind)
            for match in _matches(pattern, text, stretches[kind])
            if _is_secret(kind, match) and (samples or not _is_sample(kind, match))
        ]
    return sorted(spans, key=lambda span: span[0])


def find_secrets(text: str) -> list[Secret]:
    """In order, with one finding of a kind to a line. Sample passwords are not findings."""
    found: dict[Secret, None] = {}
    line, position = 1, -1
    for start, _, kind in _spans(text, samples=False):
        if start > position:
            line += text.count("\n", max(position, 0), start)
            position = start
            found[Secret(kind, line)] = None
    return list(found)


def redact(text: str) -> str:
    """Samples go too: hiding one costs nothing, and somebody may really be using it."""
    parts: list[str] = []
    position = 0
    for start, end, _ in _spans(text, samples=True):
        if start >= position:
            parts += [text[position:start], "[redacted]"]
        position = max(position, end)
    return "".join(parts) + text[position:]
