"""The runs that make up a change's verification, and its health probe.

A change does not grade itself. Once `verify` has passed on the candidate, it runs again with the target's version of
whatever the change did to the tests, and under `prove` on the target with the change's tests alone. This module reports
how each run ended. What follows from that is for `controllers/merge/` to say.
"""

import dataclasses
import time
from pathlib import Path

from reconciler.agents.sandbox import why_withheld
from reconciler.errors import Refused
from reconciler.executors.checker import Checker
from reconciler.executors.mentions import TASK_VARIABLES
from reconciler.git.commits import open_repository
from reconciler.git.grading import Grading, rewriting_commits
from reconciler.git.repository import Repository
from reconciler.guards.text import one_line
from reconciler.model.change import Blocker, candidate_sha, delivered_sha
from reconciler.model.change_jobs import Checked, Probe, Verify
from reconciler.model.evidence import CheckRun, failure_among, failure_with_targets_tests
from reconciler.model.task import TaskView, change_of, terms_of
from reconciler.spec.values import replace
from reconciler.workspace.context import Context

_PATHS_NAMED = 3


def _tree_of(repository: Repository, task: TaskView, commit: str) -> str:
    """Evidence goes under the name that the guard knows the tree by. In a record of format 1, that is a commit's."""
    comparison = change_of(task).comparison
    if comparison is None or repository.tree_of(comparison.tree) != repository.tree_of(commit):
        raise Refused(f"{commit[:12]} is not what the scope guard has seen")
    return comparison.tree


def verify_candidate(context: Context, repository: Repository, task: TaskView, folder: Path, log: str) -> Checked:
    if problem := why_withheld(context, task, task.last_attempt.settings.sandbox):
        return Checked(blocker=Blocker(text=f"its checks wait: {problem}"))
    began, change, terms, commands = time.monotonic(), change_of(task), terms_of(task), task.verify_commands
    commit, batch = candidate_sha(change), change.batch
    if batch:  # Tools that check only what differs from the target must see the whole batch.
        task = replace(task, change=replace(change, target_sha=batch.base))
    base = batch.base if batch else f"{commit}^"  # Where the target is checked alone, it is the commit itself.
    checker = Checker(context, repository, task, folder, log, _tree_of(repository, task, commit), afresh=base == commit)
    if base != commit:
        ahead = "the changes ahead of it, so a failure may be theirs"
        checker.note(f"Commit {commit[:12]}, on top of {ahead if change.onto or batch else terms.target.branch}")
    for_a_batch = bool(batch and batch.commits)
    # The last commit lacks what one of the batch has removed, though that one's own run would have had it.
    if for_a_batch and repository.objects.text(
        "log", "-1", "--format=%H", "-s", "--text", f"-G{TASK_VARIABLES}", f"{base}..{commit}"
    ):
        return Checked(names_its_task=True)
    found = dataclasses.replace(checker, for_a_batch=for_a_batch).check(commit, "verify", commands)
    checks = list(found.checks)
    if found.names_its_task or failure_among(checks) or base == commit:
        return replace(found, ran_s=time.monotonic() - began)

    def check_instead(tree: str, heading: str, retries: int | None = None) -> tuple[CheckRun, ...]:
        checker.note(heading)
        other = repository.commit(tree, base, f"{heading}\n", task.since)
        return checker.check(other, "verify", commands, retries).checks

    whole = Grading(repository, base, commit, commands, terms.test_paths)
    if task.spec.prove and (tree := whole.tests_alone()):
        # These are meant to fail, so a failure is not tried again.
        runs = check_instead(tree, "The change's tests on the target, without the rest of the change", retries=0)
        checks += (replace(run, variant="tests_alone") for run in runs)
    # A change may also weaken a test that an earlier one of its batch has written, which the target knows nothing of.
    later = rewriting_commits(repository, base, commit) if batch else []
    for grading in (whole, *(Grading(repository, f"{c}^", c, commands, terms.test_paths, among=p) for c, p in later)):
        if not failure_with_targets_tests(checks) and (restored := grading.with_targets_tests()):
            tree, paths = restored
            named = ", ".join(map(one_line, paths[:_PATHS_NAMED])) + (" and more" if len(paths) > _PATHS_NAMED else "")
            runs = check_instead(tree, f"The change with the target's version of {named}")
            checks += (replace(run, variant="targets_tests", restored=named) for run in runs)
    return replace(found, checks=tuple(checks), ran_s=time.monotonic() - began)


def checkout_of(context: Context, job: Verify | Probe) -> Path:
    return context.layout.clones / f"{job.key.partition('@')[0]}@verify"


def verify(context: Context, job: Verify) -> Checked:
    with open_repository(context, job.task) as repository:
        return verify_candidate(context, repository, job.task, checkout_of(context, job), job.key)


def probe(context: Context, job: Probe) -> Checked:
    task, commit = job.task, delivered_sha(change_of(job.task))
    with open_repository(context, task) as repository:
        tree = _tree_of(repository, task, commit)
        checker = Checker(context, repository, task, checkout_of(context, job), job.key, tree)
        return checker.check(commit, "health_probe", [task.filled(terms_of(task).health_probe or ())])
