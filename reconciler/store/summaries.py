"""One line about a run or task: enough to list it, and to find it among a hundred thousand.

The archive's index keeps this beside each digest, so `history` and the digest open only the records that they show.
"""

import contextlib
import unicodedata
from collections.abc import Callable

import msgspec

from reconciler.core.record import Record
from reconciler.core.wording import is_rejection
from reconciler.pipelines.model.run import Run
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import TaskView, view_of


class Summary(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What `history` needs of a finished record. It is stored as an array, so a new field goes last, with a default."""

    kind: str
    id: str
    state: str
    title: str
    since: float
    team: str = ""
    rejected: bool = False
    landed: bool = False
    is_review: bool = False
    description: str = ""
    """A run's, or the name of a task's further repository, for a search to find."""
    is_planner: bool = False


def landed_as(task: TaskView) -> str | None:
    stays_on_branch = task.spec.scope and task.spec.scope.merge_policy == "none" and not task.resolution
    return None if stays_on_branch or task.state != "done" else task.commit


def summary_of(record: Run | TaskView) -> Summary:
    state, rejected = str(record.state), is_rejection(record.state, record.reason)
    if isinstance(record, Run):
        about = unicodedata.normalize("NFC", record.description)
        return Summary("run", record.id, state, record.pipeline, record.since, rejected=rejected, description=about)
    # Some systems save Korean as separate letters, which nobody types into a search.
    title, landed = unicodedata.normalize("NFC", record.title), landed_as(record) is not None
    return Summary(
        "task",
        record.id,
        state,
        title,
        record.since,
        record.team,
        rejected,
        landed,
        record.is_helper,
        description=record.spec.repository,
        is_planner=record.plan is not None,
    )


def summary_of_finished(record: Record | None) -> Summary | None:
    """None for the other kinds of record."""
    if isinstance(record, Task):
        return summary_of(view_of(record))
    return summary_of(record) if isinstance(record, Run) else None


def decode_summaries(stored: dict[bytes, bytes], from_record: Callable[[bytes], Summary | None]) -> list[Summary]:
    """`stored` is by label. Where one is torn, its record is asked."""
    with contextlib.suppress(msgspec.DecodeError, UnicodeError):
        if len(found := msgspec.json.decode(b"[%b]" % b",".join(stored.values()), type=list[Summary])) == len(stored):
            return found

    def decode(label: bytes) -> Summary | None:
        try:
            return msgspec.json.decode(stored[label], type=Summary)
        except (msgspec.DecodeError, UnicodeError):
            return from_record(label)

    return list(filter(None, map(decode, stored)))
