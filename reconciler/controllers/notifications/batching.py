"""Fits notices into chat messages."""

from collections.abc import Sequence

from reconciler.controllers.notifications.notices import Notice

MESSAGE_MAX = 4096
_HEAD_ROOMS = (MESSAGE_MAX, 400, 200, 100)


def size(text: str) -> int:
    """In UTF-16 units. Reports differ on what Telegram counts, and this is safe under each of them."""
    return len(text.encode("utf-16-le")) // 2


def fit(text: str, limit: int = MESSAGE_MAX) -> str:
    if size(text) <= limit:
        return text
    return text.encode("utf-16-le")[: 2 * (limit - 1)].decode("utf-16-le", "ignore") + "…"


def _shortened(notice: Notice, room: int) -> str:
    """Only the first line gives way. Its subject and the promises under it stay."""
    head, newline, rest = notice.text.partition("\n")
    return fit(head, room + len(notice.subject)) + newline + rest


def bundle(notices: Sequence[Notice]) -> tuple[str, int]:
    """One message, and how many of the notices it holds, from the first on."""
    for room in _HEAD_ROOMS:
        text = "\n\n".join(_shortened(notice, room) for notice in notices)
        if size(text) <= MESSAGE_MAX:
            return text, len(notices)
    used, taken = -2, 0
    for notice in notices:
        used += 2 + size(_shortened(notice, _HEAD_ROOMS[-1]))
        taken += used <= MESSAGE_MAX
    return bundle(notices[:taken]) if taken else (fit(notices[0].text), 1)
