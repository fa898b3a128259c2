"""The jobs that judge a change: by itself, and as it would be on the tip."""

import re

from msgspec.structs import replace

from reconciler.git import guard, remote_attempts, risk
from reconciler.git.clone import Snapshot as Taken
from reconciler.git.command import GitFailed
from reconciler.git.commits import clone_of, commit_for, keep, tip_for
from reconciler.git.repository import Repository
from reconciler.guards.text import one_line
from reconciler.model.attempt import Failure
from reconciler.model.change import Blocker, Patch, Violation
from reconciler.model.change_jobs import Integrate, Progress, Snapshot, patch_of, scope_of
from reconciler.model.task import Task
from reconciler.workspace.context import Context

_VIOLATIONS_MAX = 1000
_MARKER = re.compile(rb"^(?:<{7} target|>{7} task)\b", re.MULTILINE)


def take(context: Context, repository: Repository, task: Task) -> Taken | None:
    """The task's files as they are now, if they are anywhere."""
    if remote := remote_attempts.remote_of(context, task):
        tree = remote_attempts.fetch_result(repository, remote, task)
        return Taken(tree, []) if tree else None
    clone = clone_of(context, repository, task)
    return clone.snapshot() if clone.base and clone.base == patch_of(task).base else None


def violations_in(context: Context, repository: Repository, task: Task, old: str, new: Taken) -> list[Violation]:
    pins = guard.broken_pins(context, repository, task.spec.pins, old, new.tree)
    return guard.as_violations(pins | guard.judge(context, repository, task, old, new.tree)) + new.left_out


def _assess(context: Context, repository: Repository, task: Task, patch: Patch, old: str, new: Taken) -> Progress:
    violations = violations_in(context, repository, task, old, new)
    diffstat, paths = risk.measure(repository, old, new.tree)
    asks, rule = risk.decide(scope_of(task).merge_policy, context.settings.repository.tiered, diffstat, paths)
    passed = ("scope", "secret scan", *(["pins"] if task.spec.pins else []))
    reviewed = tuple(check for check in patch.checks if check.startswith("review") and patch.reviewed == patch.tree)
    patch = replace(
        patch,
        tip=old,
        candidate=None,
        violations=tuple(violations[:_VIOLATIONS_MAX]),
        diffstat=diffstat,
        asks=asks,
        rule=rule,
        checks=() if violations else passed + reviewed,
    )
    refusal = guard.describe(violations) if violations else None
    if any(violation.rule == "secret" for violation in violations):
        refusal = f"{refusal}. {guard.how_to_waive(repository, task, old, new.tree)}"
    return Progress(patch=patch, refusal=refusal)


def check(context: Context, job: Snapshot) -> Progress:
    task, patch = job.task, patch_of(job.task)
    with Repository(context.layout.repository) as repository:
        try:
            taken = take(context, repository, task)
        except GitFailed as error:
            if not remote_attempts.remote_of(context, task):
                raise
            return Progress(patch=patch, obstacle=Blocker(text=f"its work cannot be fetched: {error}"))
        if taken is None or patch.base is None:
            return Progress(patch=patch, failure=Failure(cause="clone_gone", detail="its files are no longer there"))
        found = _assess(context, repository, task, replace(patch, tree=taken.tree), patch.base, taken)
        if not (found.patch.diffstat and found.patch.diffstat.files):
            return found
        patch = keep(repository, task, found.patch, taken.tree, patch.base)
        if not found.refusal and (unresolved := _unresolved(repository, patch)):
            return _conflict(patch, unresolved, "still has conflict markers in")
        return replace(found, patch=replace(patch, candidate=patch.work))


def _unresolved(repository: Repository, patch: Patch) -> list[str]:
    contents = repository.blobs(f"{patch.tree}:{path}" for path in patch.conflicts)
    return [path for path, content in zip(patch.conflicts, contents, strict=True) if _MARKER.search(content)]


def _conflict(patch: Patch, paths: list[str], problem: str) -> Progress:
    names = [one_line(path) for path in paths[:50]]
    feedback = (
        f"Your change {problem} these files:\n\n" + "".join(f"- {name}\n" for name in names) + "\n"
        "Your earlier work is in place, on top of the newest commit of the target branch. Resolve each conflict "
        "between `<<<<<<< target` and `>>>>>>> task`, keeping what both sides meant. A file without markers was "
        "deleted or moved by one side."
    )
    failure = Failure(cause="conflict", detail=f"its change {problem} {', '.join(names[:5])}")
    return Progress(patch=patch, failure=failure, feedback=feedback)


def integrate(context: Context, job: Integrate) -> Progress:
    """Answers with no candidate if the tip holds the change already."""
    task, patch = job.task, patch_of(job.task)
    with Repository(context.layout.repository) as repository:
        tip = tip_for(context, repository, task)
        if patch.candidate and tip != patch.tip and repository.is_ancestor(patch.candidate, tip):
            return Progress(patch=replace(patch, commit=patch.candidate))
        tree, conflicts = repository.merge(patch.work or "", tip)
        if conflicts:
            problem = f"conflicts with newer commits on {context.settings.repository.branch} in"
            return _conflict(replace(patch, tip=tip, candidate=None), conflicts, problem)
        found = _assess(context, repository, task, patch, tip, Taken(tree, []))
        if found.refusal or tree == repository.tree_of(tip):
            return found
        if patch.candidate and tip == patch.tip and found.patch.asks == patch.asks:
            return Progress(patch=patch)
        candidate = commit_for(repository, task, found.patch, tree, tip, task.since)
        repository.pin(task.id, "candidate", candidate)
        return Progress(patch=replace(found.patch, candidate=candidate))
