"""The runs that make up a change's verification, and its health probe.

A change does not grade itself. Once `verify` has passed on the candidate, it runs again with the target's version of
whatever the change did to the tests, and under `prove` on the target with the change's tests alone. This module reports
how each run ended. What follows from that is for `controllers/merge/` to say.
"""

import time

from reconciler.agents.sandbox import why_withheld
from reconciler.executors.checker import Checker
from reconciler.executors.mentions import TASK_VARIABLES
from reconciler.git.commits import open_repository
from reconciler.git.grading import Grading, rewriting_commits
from reconciler.git.repository import Repository
from reconciler.guards.text import one_line
from reconciler.model.change import Blocker
from reconciler.model.check_jobs import Checked, Probe, Verify
from reconciler.model.evidence import CheckRun, failure_among, failure_with_targets_tests
from reconciler.spec.values import replace
from reconciler.workspace.context import Context

_PATHS_NAMED = 3


def verify_candidate(checker: Checker) -> Checked:
    repository, spec, whose = checker.repository, checker.spec, checker.spec.environment.sandbox
    if problem := why_withheld(checker.context, whose, whose.settings.sandbox):
        return Checked(blocker=Blocker(text=f"its checks wait: {problem}"))
    began, commit, base, commands = time.monotonic(), spec.commit, spec.base, spec.commands
    if base:
        ahead = "the changes ahead of it, so a failure may be theirs"
        checker.note(f"Commit {commit[:12]}, on top of {ahead if spec.is_stacked else spec.environment.target.branch}")
    # The last commit lacks what one of the batch has removed, though that one's own run would have had it.
    if spec.is_for_a_batch and repository.objects.text(
        "log", "-1", "--format=%H", "-s", "--text", f"-G{TASK_VARIABLES}", f"{base}..{commit}"
    ):
        return Checked(names_its_task=True)
    found = checker.check()
    checks = list(found.checks)
    if found.names_its_task or failure_among(checks) or base is None:
        return replace(found, ran_s=time.monotonic() - began)

    def check_instead(tree: str, heading: str, retries: int = spec.flaky_retries) -> tuple[CheckRun, ...]:
        checker.note(heading)
        other = repository.commit(tree, base, f"{heading}\n", time.time())
        return checker.check_for_it(other, retries).checks

    whole = Grading(repository, base, commit, commands, spec.test_paths)
    if spec.prove and (tree := whole.tests_alone()):
        # These are meant to fail, so a failure is not tried again.
        runs = check_instead(tree, "The change's tests on the target, without the rest of the change", retries=0)
        checks += (replace(run, variant="tests_alone") for run in runs)
    # A change may also weaken a test that an earlier one of its batch has written, which the target knows nothing of.
    later = rewriting_commits(repository, base, commit) if spec.batch else []
    for grading in (whole, *(Grading(repository, f"{c}^", c, commands, spec.test_paths, among=p) for c, p in later)):
        if not failure_with_targets_tests(checks) and (restored := grading.with_targets_tests()):
            tree, paths = restored
            named = ", ".join(map(one_line, paths[:_PATHS_NAMED])) + (" and more" if len(paths) > _PATHS_NAMED else "")
            runs = check_instead(tree, f"The change with the target's version of {named}")
            checks += (replace(run, variant="targets_tests", restored=named) for run in runs)
    return replace(found, checks=tuple(checks), ran_s=time.monotonic() - began)


def _checker(context: Context, repository: Repository, job: Verify | Probe) -> Checker:
    folder = context.layout.clones / f"{job.key.partition('@')[0]}@verify"
    return Checker(context, repository, job.check, folder, job.key)


def verify(context: Context, job: Verify) -> Checked:
    with open_repository(context, job.check.environment.target) as repository:
        return verify_candidate(_checker(context, repository, job))


def probe(context: Context, job: Probe) -> Checked:
    with open_repository(context, job.check.environment.target) as repository:
        return _checker(context, repository, job).check()
