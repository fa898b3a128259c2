"""A task's change, for people to read."""

import re
from itertools import pairwise

from reconciler.checks.handlers.paper import paper_diff
from reconciler.checks.model.evidence import Violation
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import revealed
from reconciler.errors import Refused
from reconciler.git.clone_contents import WorkingTree
from reconciler.git.command import failure
from reconciler.git.repository import Repository
from reconciler.merge.handlers.commits import open_repository
from reconciler.merge.handlers.shared_branch import target_before
from reconciler.merge.handlers.snapshot import violations_in, working_tree
from reconciler.merge.model.work import work_of
from reconciler.store.context import Context
from reconciler.tasks.model.task import Task, TaskRole, terms_of
from reconciler.tasks.model.view import TaskView

DIFF_BYTES_MAX = 8 * 1024 * 1024
_PATCH_START = re.compile(r"^(?=diff --git )", re.MULTILINE)


def diff_text(repository: Repository, old: str, new: str, limit_bytes: int) -> str:
    """With secrets taken out, and control characters spelled out."""
    options = ("-r", "--patch", "--stat", "--find-renames", "--ignore-submodules=none")
    with repository.objects.start("-c", "core.quotePath=false", "diff-tree", *options, old, new) as process:
        assert process.stdout
        data = process.stdout.read(limit_bytes + 1)
        if len(data) > limit_bytes:
            process.kill()
            data = data[:limit_bytes] + b"\n[The diff goes on; it is cut off here.]\n"
        elif process.wait() < 0:
            raise failure("diff-tree", process.returncode, b"")
        elif process.returncode:
            raise Refused(f"{new} is no longer in the repository, so its change cannot be shown")
    return revealed("".join(map(_with_plain_line_ends, _PATCH_START.split(redact(data.decode(errors="replace"))))))


def _with_plain_line_ends(patch: str) -> str:
    """One file's patch, without its carriage returns if every line has one. Otherwise they may be the very change."""
    lines = patch.partition("\n@@ ")[2].split("\n")[1:]
    ends = {line.endswith("\r") for line, after in pairwise(lines) if line[:1] in "+- " and after[:1] != "\\"}
    return patch if False in ends else patch.replace("\r\n", "\n")


def task_diff(context: Context, task: TaskView, limit_bytes: int = DIFF_BYTES_MAX) -> str:
    """What landed, or would land; for a task at work, its files so far. It is empty where there is no change."""
    if task.role is TaskRole.EXAMINER:
        context.store.refresh()
        served = context.store.find(Task, task.owner)
        paper = served and served.exam and served.exam.paper
        return revealed(redact(paper_diff(context.layout, paper))) if paper else ""
    change = task.change
    if not (change and (change.base or task.where)):
        return ""
    with open_repository(context, terms_of(task).target) as repository:
        if task.commit and task.was_merged and repository.has_commit(task.commit):
            return diff_text(
                repository, target_before(repository, work_of(task), task.commit), task.commit, limit_bytes
            )
        if change.base is None:  # It came back after a restore, and only its commit is known.
            own = change.merge_sha or (change.saved and change.saved.commit)
            return diff_text(repository, f"{own}^", own, limit_bytes) if own else ""
        if task.is_helper:
            return diff_text(repository, f"{change.base}^", change.base, limit_bytes)
        if (
            change.has_clone
            and not change.snapshot_tree
            and (files := working_tree(context, repository, work_of(task)))
        ):
            return diff_text(repository, change.base, files.tree, limit_bytes)
        landed = task.commit if change.merge_sha else None
        commit = landed or (change.has_clone and change.merge_sha) or (change.saved and change.saved.commit)
        return diff_text(repository, f"{commit}^", commit, limit_bytes) if commit else ""


def diff_since_seen(context: Context, task: TaskView, limit_bytes: int = DIFF_BYTES_MAX) -> str:
    """From the version that a person sent back to the present one. What the target has gained meanwhile is left out."""
    seen, change = task.sent_back and task.sent_back.commit, task.change
    if not (seen and change and change.saved):
        raise Refused(f"nobody has rejected or sent back a version of {task.id}, so all of its change is new")
    with open_repository(context, terms_of(task).target) as repository:
        if not repository.has_commit(seen):
            raise Refused(f"git has pruned the version that was sent back, {seen[:12]}")
        base, now = repository.parent_of(change.saved.commit), change.saved.commit
        if (
            change.base
            and change.has_clone
            and not change.snapshot_tree
            and (files := working_tree(context, repository, work_of(task)))
        ):
            base, now = change.base, files.tree
        return diff_text(repository, repository.merge(seen, base)[0], now, limit_bytes)


def task_violations(context: Context, task: TaskView) -> list[Violation]:
    """What the guard has found in the task's work, or would find in it now."""
    change = None if task.role is TaskRole.EXAMINER else task.change  # A snapshot would put its tests into git.
    if change is None or change.snapshot_tree or not change.base:
        return list(change.violations if change else ())
    with open_repository(context, terms_of(task).target) as repository:
        if change.has_clone and (files := working_tree(context, repository, work_of(task))):
            return violations_in(context, repository, work_of(task), change.base, files)
        commit = change.saved and change.saved.commit
        return (
            violations_in(context, repository, work_of(task), f"{commit}^", WorkingTree(commit, [])) if commit else []
        )
