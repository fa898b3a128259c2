"""Carries an attempt's files to a worker that shares no disk with us, and back, through refs on the remote.

The reconciler calls `push_start`. The worker calls `fetch_start`, lets the agent work, and calls `push_result`. The
reconciler then takes `fetch_result` as the task's tree, judges it like any other, and ends with `clear`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from reconciler.checks.model.evidence import describe_violations
from reconciler.config.terms import Target
from reconciler.errors import Refused
from reconciler.git.clone import Clone
from reconciler.git.command import Git
from reconciler.git.repository import Repository, private_ref
from reconciler.merge.handlers import guard
from reconciler.merge.model.change import branch_of
from reconciler.merge.model.work import Work
from reconciler.store.context import Context


class Withheld(Refused):
    """The work holds something that must not, or cannot, be pushed."""


def remote_url(context: Context, target: Target) -> str:
    """Where another machine finds the remote."""
    with Repository(context.layout.resolve(target.repository)) as repository:
        url = repository.git.text("ls-remote", "--get-url", "--", target.remote or "")
        folder = (repository.top or repository.git_folder) / url
        return str(folder.resolve()) if folder.exists() else url


def attempt_ref(work: Work, name: str) -> str:
    return private_ref(work.id, f"{work.remote_attempts[-1]}/{name}")


def push_start(repository: Repository, remote: str, work: Work, base: str, tree: str | None) -> None:
    """The start is a child of the base, and holds the earlier work if there is any."""
    start = repository.commit(tree or repository.tree_of(base), base, f"Start an attempt of {work.id}\n", 0)
    repository.push(remote, f"+{start}:{attempt_ref(work, 'start')}")


def open_mirror(folder: Path, object_format: str = "sha1") -> Repository:
    """A worker's store of objects, which its clones borrow from. It is made when it is first needed."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "objects").is_dir():
        Git.unconfigured(folder).run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
    return Repository(folder)


def fetch_start(
    mirror: Repository,
    remote: str,
    work: Work,
    folder: Path,
    target: str,
    setup: Callable[[bool], object] | None = None,
) -> Clone:
    """On the worker: make the attempt's clone in `folder`. `target` names the branch that the work is for."""
    ref = attempt_ref(work, "start")
    start = mirror.fetch(remote, ref, ref)
    base = mirror.parent_of(start)
    # What was fetched once need not be sent again for the next task.
    mirror.git.run("update-ref", "refs/heads/latest", base, ok=(0, 128))
    clone, tree = Clone(mirror, folder), mirror.tree_of(start)
    is_target = work.is_based_on_target and tree == mirror.tree_of(base)
    clone.create(base, branch_of(work.id), target, tree, setup and partial(setup, is_target))
    return clone


def push_result(mirror: Repository, remote: str, work: Work, clone: Clone) -> str:
    """On the worker: snapshot the clone and push it. Raises Withheld, or GitFailed if another try may help."""
    base, taken = clone.base or "", clone.snapshot(work.scope)
    changes = mirror.differences(base, taken.tree)
    secrets = guard.as_violations(dict.fromkeys(guard.gaining_secrets(mirror, work, changes), "secret"))
    if violations := taken.left_out + secrets:
        raise Withheld(describe_violations(violations))
    result = mirror.commit(taken.tree, base, f"End an attempt of {work.id}\n", 0)
    mirror.push(remote, f"+{result}:{attempt_ref(work, 'result')}")
    return result


def fetch_result(repository: Repository, remote: str, work: Work) -> str | None:
    """The tree that the attempt left, or None if it pushed none."""
    ref = attempt_ref(work, "result")
    if not repository.git.text("ls-remote", "--", remote, ref):
        return None
    return repository.tree_of(repository.fetch(remote, ref, ref))


def clear(repository: Repository, remote: str, work: Work) -> None:
    """Remove the refs of all of the task's attempts from the remote."""
    patterns = (private_ref(work.id, f"{attempt}/*") for attempt in work.remote_attempts)
    listed = repository.git.text("ls-remote", "--", remote, *patterns).split()[1::2]
    if listed:
        repository.push(remote, *(f":{ref}" for ref in listed))
