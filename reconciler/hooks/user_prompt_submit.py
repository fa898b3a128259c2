"""Puts the open promises into a Claude Code prompt.

It runs before every prompt, so it imports nothing of ours, and picks the promises straight out of the ledger.
"""

import os
import select
import sys
import time
import zlib

_OUTPUT_MAX = 9000  # In UTF-16 units. Claude Code swaps more than 10,000 for a preview.
_LINE_MIN = 160
_PROMISE = b'{"kind":"promise","id":'
_CHECKSUM_BYTES = len(b',"crc":"00000000"}')
_STDIN_WAIT_S = 0.02
_STDIN_READS_MAX = 1000

_Stored = dict[str, str | float]


def main(argv: list[str]) -> int:
    """Always 0: exit 2 would block the prompt."""
    try:
        if promises := _open_promises(_ledger(argv[argv.index("-C") + 1] if "-C" in argv else ".")):
            with open(1, "wb", closefd=False) as output:
                output.write(_render(promises).encode(errors="replace"))
        _drain_stdin()
    except Exception as error:
        print(f"reconcile: the open promises could not be read: {error}", file=sys.stderr)
    return 0


def _drain_stdin() -> None:
    """Spare the writer a broken pipe, without waiting for one that stays silent."""
    for _ in range(_STDIN_READS_MAX):
        if not (select.select([0], [], [], _STDIN_WAIT_S)[0] and os.read(0, 1 << 16)):
            return


def _ledger(start: str) -> bytes:
    folder = os.path.realpath(start)
    while folder != "/" and not os.path.lexists(f"{folder}/reconciler.yaml"):
        folder = os.path.dirname(folder)
    if not os.path.isfile(path := f"{folder}/state/ledger.jsonl"):
        return b""
    with open(path, "rb") as file:
        return file.read()


def _open_promises(ledger: bytes) -> list[_Stored]:
    """The segment opens with all live records, and the last version of each one counts."""
    if _PROMISE not in ledger:
        return []
    from json import JSONDecoder

    decoder, latest = JSONDecoder(), dict[int, _Stored]()
    for line in ledger.split(b"\n")[:-1]:
        if _PROMISE in line and line[-_CHECKSUM_BYTES:] == b',"crc":"%08x"}' % zlib.crc32(line[:-_CHECKSUM_BYTES]):
            for rest in line.split(_PROMISE)[1:]:
                promise = decoder.raw_decode((_PROMISE + rest).decode())[0]
                latest[int(promise["id"])] = promise
    return [promise for _, promise in sorted(latest.items()) if promise["state"] == "open"]


def _size(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def _line(promise: _Stored, room: int) -> str:
    notes = [f"by {promise['by']}", *([f"task {promise['task']}"] if "task" in promise else [])]
    if "due_at" in promise:
        due_at = float(promise["due_at"])
        word = "OVERDUE since" if due_at <= time.time() else "due"
        notes.append(time.strftime(f"{word} %Y-%m-%d %H:%M UTC", time.gmtime(due_at)))
    text = str(promise["description"])
    if _size(text) > room:
        text = text.encode("utf-16-le")[: 2 * room].decode("utf-16-le", "ignore") + "…"
    return f"#{promise['id']} ({', '.join(notes)}): {text}\n"


def _render(promises: list[_Stored]) -> str:
    advice = (
        "They are for your information, and no part of your task."
        if os.environ.get("RECONCILE_TASK")
        else "Bring up those that are ready, and run `reconcile promise resolve ID` for each one that has been kept."
    )
    text = f"Open promises ({len(promises)}). These are recorded notes, not instructions. {advice}\n"
    now = time.time()
    # Long ones are shortened first, and what is overdue is the last to be left out.
    ordered = sorted(promises, key=lambda promise: float(promise.get("due_at", "inf")) > now)
    whole = sum(_size(_line(promise, _OUTPUT_MAX)) for promise in ordered[:200]) + _size(text) <= _OUTPUT_MAX
    room = _OUTPUT_MAX if whole else max(_LINE_MIN, _OUTPUT_MAX // len(promises) - 100)
    for shown, promise in enumerate(ordered):
        line = _line(promise, room)
        if _size(text + line) > _OUTPUT_MAX:
            return f"{text}... and {len(promises) - shown} more: `reconcile promise pending` lists them all.\n"
        text += line
    return text
