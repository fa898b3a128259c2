"""The files that an attempt begins with: the target's tip, with the task's earlier work on top."""

from collections.abc import Callable

from msgspec.structs import replace

from reconciler.errors import Refused
from reconciler.git import commits, guard, remote_attempts
from reconciler.git.repository import Repository
from reconciler.git.snapshot import take
from reconciler.guards.text import printable
from reconciler.model.change import Patch, branch_of
from reconciler.model.change_jobs import patch_of
from reconciler.model.task import Task
from reconciler.workspace.context import Context


def begin(context: Context, task: Task, setup: Callable[[], object] | None) -> Patch:
    """Raises Refused if another try would not help."""
    patch, remote = patch_of(task), remote_attempts.remote_of(context, task)
    if task.attempts[-1].executor == "temporal" and not remote:
        raise Refused("Temporal workers get a task's files through git, so set repository.remote in reconciler.yaml")
    with Repository(context.layout.repository) as repository:
        clone = commits.clone_of(context, repository, task)
        if not (remote or task.parent) and _goes_on(task, clone.base):
            return _unchecked(patch)
        patch = _with_unchecked_work(context, repository, task)
        base = patch.base if task.parent and patch.base else commits.tip_for(context, repository, task)
        if broken := guard.as_violations(guard.broken_pins(context, repository, task.spec.pins, base)):
            raise Refused(f"it did not start: {'; '.join(map(guard.meaning, broken))}")
        repository.pin(task.id, "base", base)
        tree, conflicts = repository.merge(patch.work, base) if patch.work else (None, [])
        if tree and patch.violations:
            tree = _within_scope(context, repository, task, base, tree)
        if remote:
            clone.remove()
            remote_attempts.push_start(repository, remote, task, base, tree)
        else:
            clone.create(base, branch_of(task.id), context.settings.repository.branch, tree, setup)
    if base != patch.base:  # On another base, the same tree is another change.
        patch = replace(patch, reviewed=None, approved=None)
    marked = tuple(path for path in conflicts if path == printable(path) and "\n" not in path)
    return _unchecked(replace(patch, base=base, conflicts=tuple(sorted({*marked, *patch.conflicts}))))


def _goes_on(task: Task, clone_base: str | None) -> bool:
    """Whether the clone serves as it is. It does not once the work has met a newer tip, or the guard."""
    patch = patch_of(task)
    return bool(clone_base) and clone_base == patch.base and patch.tip in (None, patch.base) and not patch.violations


def _unchecked(patch: Patch) -> Patch:
    return replace(patch, tree=None, tip=None, candidate=None, violations=(), diffstat=None, rule="", checks=())


def _with_unchecked_work(context: Context, repository: Repository, task: Task) -> Patch:
    """An attempt that died elsewhere may have left work that no check has seen."""
    patch, before = patch_of(task), replace(task, attempts=task.attempts[:-1])
    if task.parent or patch.tree or not patch.base or (taken := take(context, repository, before)) is None:
        return patch
    unchanged = taken.tree == repository.tree_of(patch.base)
    return patch if unchanged else commits.keep(repository, before, patch, taken.tree, patch.base)


def _within_scope(context: Context, repository: Repository, task: Task, base: str, tree: str) -> str:
    broken = guard.judge(context, repository, task, base, tree) | guard.broken_pins(
        context, repository, task.spec.pins, tree
    )
    changes = repository.differences(base, tree)
    return repository.tree_with(tree, {c.path: (c.old_mode, c.old_blob) for c in changes if c.path in broken})
