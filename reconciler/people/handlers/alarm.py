"""Tells a person what no notice can: that the ledger, which every notice goes through, cannot be used.

The message is sent by the process that has met the trouble, with no job and no record. Timer ticks meet it twice a
minute, so an empty file in memory, where a full disk does not matter, says when it was last sent.
"""

import contextlib
import os
import time
from pathlib import Path

from reconciler.config.compiled import digest
from reconciler.core.notices import clean
from reconciler.people.handlers.sending import send
from reconciler.people.model.messaging import Message, Send
from reconciler.store.context import Context

_IN_MEMORY = Path("/dev/shm")
_REPEAT_S = 3600
_RETRY_S = 30


def raise_alarm(context: Context, kind: str, text: str) -> None:
    """Send an alarm to each channel, at most one of each kind an hour. It never raises."""
    root, notify = context.layout.root, context.settings.notify
    text = clean(f"Work has stopped in {root}: {text}")
    messages = {
        "telegram": notify.telegram
        and Message(text=text, chat=notify.telegram.chat_id, thread=notify.telegram.thread_id),
        "apprise": notify.apprise and Message(text=text),
    }
    for channel, message in messages.items():
        mark = _IN_MEMORY / f"reconcile-alarm-{digest(ascii((os.getuid(), root, kind, channel)))[:24]}"
        if message and not _was_sent_lately(mark) and time.monotonic() >= context.memo.get(mark, 0):
            context.memo[mark] = time.monotonic() + _RETRY_S
            with contextlib.suppress(Exception):  # Its caller has the trouble itself to report.
                if send(context, Send(key="alarm", channel=channel, message=message)).done:
                    context.memo[mark] = time.monotonic() + _REPEAT_S
                    mark.unlink(missing_ok=True)
                    mark.touch(mode=0o600, exist_ok=False)


def _was_sent_lately(mark: Path) -> bool:
    try:
        status = mark.lstat()
    except OSError:
        return False
    return status.st_uid == os.getuid() and 0 <= time.time() - status.st_mtime < _REPEAT_S
