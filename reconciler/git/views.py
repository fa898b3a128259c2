"""A task's change, for people to read."""

import re
import shlex

from reconciler.errors import Refused
from reconciler.git.clone import Snapshot
from reconciler.git.repository import Repository
from reconciler.git.snapshot import take, violations_in
from reconciler.guards.secrets import redact
from reconciler.guards.text import printable
from reconciler.model.change import Violation
from reconciler.model.change_jobs import patch_of
from reconciler.model.task import Task
from reconciler.spec.placeholders import fill
from reconciler.store.blobs import load_blob
from reconciler.workspace.context import Context

DIFF_BYTES_MAX = 8 * 1024 * 1024
_REVIEW_DIFF_BYTES_MAX = 128 * 1024


def diff_text(repository: Repository, old: str, new: str, limit_bytes: int) -> str:
    """With secrets and control characters taken out."""
    options = ("-r", "--patch", "--stat", "--find-renames", "--ignore-submodules=none")
    with repository.objects.start("-c", "core.quotePath=false", "diff-tree", *options, old, new) as process:
        assert process.stdout
        data = process.stdout.read(limit_bytes + 1)
        if len(data) > limit_bytes:
            process.kill()
            data = data[:limit_bytes] + b"\n[The diff goes on; it is cut off here.]\n"
        elif process.wait():
            raise Refused(f"{new} is no longer in the repository, so its change cannot be shown")
    # A carriage return must not start what looks like a line of the diff.
    return printable(redact(data.decode(errors="replace")).replace("\r\n", "\n").replace("\r", "\ufffd"))


def task_diff(context: Context, task: Task, limit_bytes: int = DIFF_BYTES_MAX) -> str:
    """What landed, or would land; for a task at work, its files so far. It is empty where there is no change."""
    patch = patch_of(task)
    if not patch.base:
        return ""
    with Repository(context.layout.repository) as repository:
        if task.parent:
            return diff_text(repository, f"{patch.base}^", patch.base, limit_bytes)
        if patch.workdir and not patch.tree and (taken := take(context, repository, task)):
            return diff_text(repository, patch.base, taken.tree, limit_bytes)
        landed = patch.commit if patch.candidate else None
        commit = landed or (patch.workdir and patch.candidate) or patch.work
        return diff_text(repository, f"{commit}^", commit, limit_bytes) if commit else ""


def review_material(context: Context, review: Task) -> str:
    """The end of a reviewer's prompt: what was asked for, and what was done."""
    context.store.refresh()
    task = context.store.records.need(Task, review.parent or "")
    asked = (
        load_blob(context.layout, task.spec.prompt_digest)
        if task.spec.prompt_digest
        else f"Run: {shlex.join(task.spec.command)}"
    )
    parts = {"The task": fill(asked, task.values), "The change": task_diff(context, review, _REVIEW_DIFF_BYTES_MAX)}
    fence = "`" * max(3, *(len(run) + 1 for text in parts.values() for run in re.findall("`*", text)))
    return "".join(f"\n## {title}\n\n{fence}\n{text.rstrip()}\n{fence}\n" for title, text in parts.items())


def task_violations(context: Context, task: Task) -> list[Violation]:
    """What the guard has found in the task's work, or would find in it now."""
    patch = patch_of(task)
    if patch.tree or not patch.base:
        return list(patch.violations)
    with Repository(context.layout.repository) as repository:
        if patch.workdir and (taken := take(context, repository, task)):
            return violations_in(context, repository, task, patch.base, taken)
        return (
            violations_in(context, repository, task, f"{patch.work}^", Snapshot(patch.work, [])) if patch.work else []
        )
