"""Reads what an attempt's proxy has refused and its gateways have counted."""

import threading
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.stream import Tail
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.files import read_tail
from reconciler.sandbox.egress.policy import Entry, Refusal, Spent
from reconciler.sandbox.egress.runner import REFUSED
from reconciler.tasks.model.report import AttemptStatus, Failure, RefusedHost
from reconciler.tasks.model.usage import NOTHING, Usage

_LISTING_BYTES_MAX = 32 * 1024
_ENTRIES: "msgspec.json.Decoder[Entry]" = msgspec.json.Decoder(Entry)


class _Journal:
    def __init__(self, path: Path) -> None:
        self.tail, self.lock = Tail(path, _ENTRIES, self._take), threading.Lock()
        self.refused: list[RefusedHost] = []
        self.usage: Usage | None = None
        self.spent: Spent | None = None

    def _take(self, entry: Entry) -> None:
        if isinstance(entry, Refusal):
            self.refused.append(RefusedHost(host=redact(entry.host), advice=redact(entry.advice)))
        elif isinstance(entry, Spent):
            self.spent = entry
        else:
            counted = Usage(
                tokens=entry.charged,
                estimated=entry.estimated,
                output=entry.output,
                cache_write=entry.cache_write,
                cache_read=entry.cache_read,
            )
            self.usage = (self.usage or NOTHING).plus(counted)


@lru_cache(maxsize=1024)
def _journal(path: Path, inode: int) -> _Journal:
    """Kept so that each look reads only what is new."""
    return _Journal(path)


def refusals_in(log: Path, start: int) -> tuple[RefusedHost, ...]:
    """The hosts refused to a check, whose output begins at `start`. Its proxy lists them when the command has ended."""
    lines = read_tail(log, max(0, min(_LISTING_BYTES_MAX, log.stat().st_size - start))).splitlines()
    found = (line.partition(REFUSED)[2].partition(": ") for line in lines)
    advice = {one_line(redact(host)): one_line(redact(words), 500) for host, colon, words in found if colon}
    return tuple(RefusedHost(host=host, advice=words) for host, words in advice.items())


def listed_refusals(journal: Path) -> str:
    """The lines that a sandbox with no journal would have printed."""
    read = _Journal(journal)
    read.tail.advance(over=False)
    return "".join(f"{REFUSED}{each.host}: {each.advice}\n" for each in read.refused)


def seen_from_outside(environment: Mapping[str, str], home: Path) -> dict[str, str]:
    """The variables with which a dialect finds the sessions that its agent keeps in its private home."""
    moved = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")
    return {name: value for name, value in environment.items() if name not in moved} | {"HOME": str(home)}


def with_egress(seen: AttemptStatus, paths: AttemptPaths) -> AttemptStatus:
    """The gateway's count stands in place of the agent's own, which may miss subagents or be made up."""
    try:
        journal = _journal(paths.egress_journal, paths.egress_journal.stat().st_ino)
    except FileNotFoundError:
        return seen
    with journal.lock:
        journal.tail.advance(over=False)
        seen = replace(seen, refused=tuple(journal.refused))
        if journal.usage:
            seen = replace(seen, usage=replace(journal.usage, cost_usd=seen.usage.cost_usd if seen.usage else 0))
    if journal.spent and not seen.reported:
        return replace(
            seen,
            failure=Failure(cause=Cause.BUDGET, detail="the gateway refused a request, since its tokens are spent"),
        )
    return seen
