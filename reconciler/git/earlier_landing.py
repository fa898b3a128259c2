"""Looks on the target for a task's own landing, which a ledger that was restored from a backup knows nothing of."""

from reconciler.git.commits import DISPATCH, REVERTS, TASK, commits_with
from reconciler.git.repository import Repository
from reconciler.model.closeouts import dispatch_id
from reconciler.model.task import TaskView, change_of

_CLOCK_ERROR_S = 86400


def earlier_landing(repository: Repository, task: TaskView, tip: str) -> str | None:
    """It goes by trailers, so it finds a commit that has been rebased since. One that was reverted does not count."""
    change = change_of(task)
    if change.dispatched_at is None or task.review_of:
        return None
    since = f"--max-age={int(max(0, change.dispatched_at - _CLOCK_ERROR_S))}"  # So a long history is not read.
    ours = f"--grep=^{DISPATCH}: {dispatch_id(task.id, change.dispatched_at)}$"
    commit = repository.objects.text("rev-list", "--max-count=1", since, ours, tip)
    if not commit or commit in change.earlier:
        return None
    later = f"{commit}..{tip}"
    undone = commits_with(repository, REVERTS, commit, later) or commits_with(repository, TASK, task.id, later)
    return None if undone else commit
