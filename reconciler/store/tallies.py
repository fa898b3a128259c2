"""The tally of every task that there has been, for `stats`.

One file has a line for each task, which is added when the task goes into the archive's index, and again when it is
pruned. A task can be retried or reverted in between, and a write can be killed and repeated. So a record in memory
counts before a line, and a later line before an earlier one.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING

import msgspec

from reconciler.errors import Refused
from reconciler.store.layout import Layout
from reconciler.tasks.controllers.dependencies import follow_reverts
from reconciler.tasks.model.tally import Tally, tally_of
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import view_of

if TYPE_CHECKING:
    from reconciler.store.store import Store


def tally_in(store: "Store", task: Task) -> Tally:
    def find(task_id: str) -> Task | None:
        with suppress(Refused):
            return store.find(Task, task_id)

    return tally_of(view_of(task, store.records), is_in_place=follow_reverts(task, find)[1])


def keep_tallies(layout: Layout, tallies: Iterable[Tally]) -> None:
    """Needs the writer lock, and the caller syncs."""
    if lines := [msgspec.json.encode(tally) for tally in tallies if tally.shares]:
        with open(layout.tallies, "ab") as file:
            file.write(b"\n" + b"\n".join(lines))  # The first newline also ends a line that a crash has torn.


def tallies_since(store: "Store", start: float, on_damage: Callable[[str], object]) -> list[Tally]:
    """The tallies of the tasks that have last moved at that time or later. No pass calls it."""
    lines, worked_out, some_have_gone = _lines(store.layout), dict[str, Tally](), False
    in_memory = {task.id for task in (*store.records.of(Task), *store.retired.values())}
    for summary in takewhile(lambda summary: summary.since >= start, store.summaries()):
        line = None if summary.id in in_memory else lines.get(summary.id)
        # Whether a reverted change is in place again is up to another task.
        if summary.kind != Task.kind or (line and line.at == summary.since and not line.has_revert):
            continue
        try:
            if task := store.find(Task, summary.id):
                worked_out[task.id] = tally_in(store, task)
            some_have_gone |= task is None
        except Refused as damage:
            on_damage(str(damage))
    if some_have_gone:  # They have just been pruned, which has added their lines.
        lines = _lines(store.layout)
    return [tally for tally in (lines | worked_out).values() if tally.at >= start]


def _lines(layout: Layout) -> dict[str, Tally]:
    decoder, found = msgspec.json.Decoder(Tally), dict[str, Tally]()
    with suppress(FileNotFoundError), open(layout.tallies, "rb") as file:
        for line in file:
            try:
                tally = decoder.decode(line)
            except (msgspec.DecodeError, UnicodeError):
                continue  # Whatever tore it was done again.
            found[tally.task] = tally
    return found
