"""The tally of every task that there has been, for `stats`.

While a task has a record, its tally is worked out from that. Pruning adds it to one file first, a line to a task. A
pruning that was killed may add a line twice, or for a task that then stays. So a record counts before a line, and a
later line before an earlier one.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile

import msgspec

from reconciler.errors import Refused
from reconciler.store.layout import Layout
from reconciler.store.store import Store
from reconciler.tasks.controllers.dependencies import follow_reverts
from reconciler.tasks.model.tally import Tally, tally_of
from reconciler.tasks.model.task import Task, view_of


def tally_in(store: Store, task: Task) -> Tally:
    def find(task_id: str) -> Task | None:
        with suppress(Refused):
            return store.find(Task, task_id)

    return tally_of(view_of(task, store.records), is_in_place=follow_reverts(task, find)[1])


def keep_tallies(layout: Layout, tallies: Iterable[Tally]) -> None:
    """Needs the writer lock, and the caller syncs."""
    if lines := [msgspec.json.encode(tally) for tally in tallies if tally.shares]:
        with open(layout.tallies, "ab") as file:
            file.write(b"\n" + b"\n".join(lines))  # The first newline also ends a line that a crash has torn.


def tallies_since(store: Store, start: float, on_damage: Callable[[str], object]) -> list[Tally]:
    """The tallies of the tasks that have last moved at that time or later. No pass calls it."""
    found: dict[str, Tally] = {}
    for summary in takewhile(lambda summary: summary.since >= start, store.summaries()):
        try:
            if summary.kind == Task.kind and (task := store.find(Task, summary.id)):
                found[task.id] = tally_in(store, task)
        except Refused as damage:
            on_damage(str(damage))
    # This is read last, so that a task which is being pruned meanwhile is in one place or the other.
    pruned = {tally.task: tally for tally in _pruned(store.layout) if tally.at >= start}
    return list((pruned | found).values())


def _pruned(layout: Layout) -> Iterator[Tally]:
    decoder = msgspec.json.Decoder(Tally)
    with suppress(FileNotFoundError), open(layout.tallies, "rb") as file:
        for line in file:
            with suppress(msgspec.DecodeError, UnicodeError):  # A torn line's task was not pruned that time.
                yield decoder.decode(line)
