"""Remembers the branches of rejected work when its task is pruned, so that `gc` can still offer to remove them."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from reconciler import durable
from reconciler.config.compiled import digest
from reconciler.config.values import Value
from reconciler.core.wording import is_rejection
from reconciler.store.layout import Layout
from reconciler.tasks.model.task import Task, TaskState


class RejectedBranch(Value, frozen=True, kw_only=True):
    repository: str
    """As reconciler.yaml spells it."""
    remote: str | None = None
    """None for a local branch."""
    name: str
    commit: str
    """Where we left it."""

    def __str__(self) -> str:
        return self.name + (f" on {self.remote}" if self.remote else "")

    @property
    def file_name(self) -> str:
        return f"{digest(repr((self.repository, self.remote, self.name)))[:24]}.json"


def rejected_branches_of(task: Task) -> Iterator[RejectedBranch]:
    """None unless a person has said no to its work: by `reject`, or by closing its pull request."""
    known, change = task.pull_request, task.change
    was_closed = known is not None and known.state == "closed" and task.state is not TaskState.DONE
    if task.terms is None or not (was_closed or is_rejection(task.state, task.reason)):
        return
    target = task.terms.target
    if change and change.saved:
        yield RejectedBranch(repository=target.repository, name=change.saved.branch, commit=change.saved.commit)
    if known and was_closed and target.remote:
        yield RejectedBranch(repository=target.repository, remote=target.remote, name=known.branch, commit=known.pushed)


def remember(layout: Layout, branch: RejectedBranch) -> None:
    durable.make_folder(layout.rejected_branches)
    durable.replace(layout.rejected_branches / branch.file_name, msgspec.json.encode(branch))


def remembered(layout: Layout) -> Iterator[RejectedBranch]:
    for path in sorted(layout.rejected_branches.glob("*.json")):
        with suppress(OSError, msgspec.DecodeError):  # Its branch then stays, which loses nothing.
            yield msgspec.json.decode(path.read_bytes(), type=RejectedBranch)


def forget_branch(layout: Layout, branch: RejectedBranch) -> None:
    (layout.rejected_branches / branch.file_name).unlink(missing_ok=True)
