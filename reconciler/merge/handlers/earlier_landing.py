"""Looks in the repository for a task's own commits, which a ledger that was restored from a backup knows nothing of."""

from reconciler.git.repository import Repository
from reconciler.merge.handlers.commits import DISPATCH, REVERTS, TASK, commits_with, tip_for
from reconciler.merge.model.change import OnBranch, branch_of
from reconciler.merge.model.work import Work
from reconciler.tasks.model.effects import dispatch_id
from reconciler.tasks.model.preparation import Prepared

_CLOCK_ERROR_S = 86400


def earlier_landing(repository: Repository, work: Work, tip: str) -> str | None:
    """The commit with which the task has landed before.

    Trailers find it even after a rebase. One that was reverted does not count. Neither does a pull request that the
    ledger knows of: it is watched, and what was merged may be an earlier version of the work.
    """
    change = work.change
    if change.dispatched_at is None or work.pull_request:
        return None
    since = f"--max-age={int(max(0, change.dispatched_at - _CLOCK_ERROR_S))}"  # So a long history is not read.
    ours = f"--grep=^{DISPATCH}: {dispatch_id(work.id, change.dispatched_at)}$"
    commit = repository.objects.text("rev-list", "--max-count=1", since, ours, tip)
    if not commit or commit in change.earlier:
        return None
    later = f"{commit}..{tip}"
    undone = commits_with(repository, REVERTS, commit, later) or commits_with(repository, TASK, work.id, later)
    return None if undone else commit


def forgotten_work(repository: Repository, work: Work) -> Prepared | None:
    """Work that an agent has finished and that has not landed, as when it waited for an approval or a merge.

    Nothing says any more how its checks went, or what people have said of it, so a person decides how it goes on.
    """
    change, name = work.change, branch_of(work.id)
    if change.dispatched_at is None:
        return None
    if (commit := repository.resolve(f"refs/heads/{name}")) is None:
        return None
    ours = commits_with(repository, DISPATCH, dispatch_id(work.id, change.dispatched_at), f"{commit}^!")
    if not ours or earlier_landing(repository, work, tip_for(repository, work)):
        return None
    base = repository.parent_of(commit)
    refusal = (
        f"{name} holds work of its own that the ledger did not know, as happens when state/ is restored from a backup. "
        f"Its agent was not run again. `reconcile retry {work.id} --checks-only` goes on with that work"
    )
    return Prepared(base=base, saved=OnBranch(branch=name, commit=commit), refusal=refusal)
