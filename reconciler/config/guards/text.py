"""Keeps other people's text from acting as anything but text."""

import re

# Every command imports this, so these are left for `re` to compile when they are first used.
_ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\))"
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
# What would move the cursor, reorder the line or take no room, and so hide code from whoever approves it.
_HIDDEN = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028-\u202e\u2060-\u206f"
    "\ufe00-\ufe0d\ufeff\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
    # These look like a plain space. Some of them are letters to a compiler.
    "\xa0\u115f\u1160\u1680\u2000-\u200a\u202f\u205f\u2800\u3164\uffa0]"
    # These two choose how a sign is drawn, as in most emoji. Anywhere else they only hide.
    r"|(?<![^\w\x00-\x7f\ufe0e\ufe0f])[\ufe0e\ufe0f](?!\u20e3)"
)
_PLAIN = b"\t\n" + bytes(range(0x20, 0x7F))


def _is_plain(text: str) -> bool:
    """Most text is, and asking this is many times quicker than searching."""
    return text.isascii() and not text.encode().translate(None, _PLAIN)


def revealed(text: str) -> str:
    """Text for a person to judge, such as a diff. Nothing is dropped, and each hidden character is spelled out."""
    return text if _is_plain(text) else re.sub(_HIDDEN, lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)


def printable(text: str) -> str:
    """Drop terminal sequences, and replace control characters, direction overrides and undecodable bytes."""
    if _is_plain(text):
        return text
    return re.sub(_CONTROL, "\ufffd", re.sub(_ESCAPE_SEQUENCE, "", text).replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(printable(text[: limit * 20]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def shortened(text: str, limit: int) -> str:
    """The beginning and the end of a long text, with a sign between them. A question often comes in the last line."""
    if len(text) <= limit:
        return text
    kept = (limit - len(f" [… {len(text):,} characters left out …] ")) // 2
    return f"{text[:kept]} [… {len(text) - 2 * kept:,} characters left out …] {text[-kept:]}"


def duration(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{round(seconds, 1):g}s" if seconds < 10 else f"{seconds:.0f}s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed_line(text: str, limit: int) -> str:
    """Like `one_line`, but a quoted line keeps its indentation, which may be part of a program's meaning."""
    indentation = re.match(r"> ( {1,40})", text)
    return f"> {indentation[1]}{one_line(text[2:], limit)}" if indentation else one_line(text, limit)
