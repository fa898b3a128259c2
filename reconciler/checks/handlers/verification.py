"""The jobs that run checks: a change's verification and health probe, and the same commands on the bare target.

A change does not grade itself. Once `verify` has passed on the candidate, each test's result is compared with the
target's, the change's proof is looked for, and `verify` runs again with the target's version of whatever the change did
to the tests. This module reports what was found. What follows from that is for `controllers/verdicts.py` to say.
"""

import signal
import sys
import time
from collections.abc import Callable

from reconciler.checks.handlers.checker import Checker, CheckerRun
from reconciler.checks.handlers.comparing import KeptResults, TestsCompared, missing_reports, targets_reports
from reconciler.checks.handlers.exam import Examination
from reconciler.checks.handlers.grading import Grading, rewriting_commits
from reconciler.checks.handlers.junit import counts_of, merged
from reconciler.checks.handlers.mentions import TASK_VARIABLES
from reconciler.checks.handlers.proof import Prover
from reconciler.checks.model.baseline import BaselineChecked, CheckBaseline
from reconciler.checks.model.evidence import CheckRun, TestEvidence, failure_among, failure_with_targets_tests
from reconciler.checks.model.jobs import Checked, CheckSpec, Probe, ProbedFirst, ProbeFirst, Verify
from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.git.repository import Repository, private_ref
from reconciler.merge.handlers.commits import TASK, open_repository
from reconciler.merge.model.change import Blocker
from reconciler.sandbox.bubblewrap import why_withheld
from reconciler.store.context import Context

_PATHS_NAMED = 3


def verify_candidate(checker: Checker) -> Checked:
    repository, spec, whose = checker.repository, checker.spec, checker.spec.environment.sandbox
    if problem := why_withheld(checker.context, whose, whose.settings.sandbox):
        return Checked(blocker=Blocker(text=f"its checks wait: {problem}"))
    began, commit, base, commands = time.monotonic(), spec.commit, spec.base, spec.deciding_commands
    if base:
        ahead = "the changes ahead of it, so a failure may be theirs"
        checker.note(f"Commit {commit[:12]}, on top of {ahead if spec.is_stacked else spec.environment.target.branch}")
    # The last commit lacks what one of the batch has removed, though that one's own run would have had it.
    if spec.is_for_a_batch and repository.objects.text(
        "log", "-1", "--format=%H", "-s", "--text", f"-G{TASK_VARIABLES}", f"{base}..{commit}"
    ):
        return Checked(names_its_task=True)
    run = checker.run()
    if base and _lacks_services(run.found):
        # They are the change's fault only if they start without it, and then fail with it once more.
        if failed := checker.services_failure(base):
            return Checked(blocker=Blocker(text=f"its checks wait: {failed.failure}", log=checker.log))
        checker.note("They do, so the change is checked again")
        run = checker.run()
    found, checks = run.found, list(run.found.checks)
    if not (found.names_its_task or failure_among(checks)):
        KeptResults(checker).keep(commit, run)
    if found.names_its_task or failure_among(checks) or base is None:
        return replace(found, ran_s=time.monotonic() - began)
    whole = Grading(repository, base, commit, commands, spec.test_paths)
    tests = _test_evidence(checker, base, whole, run, checks)
    # A change may also weaken a test that an earlier one of its batch has written, which the target knows nothing of.
    later = rewriting_commits(repository, base, commit) if spec.batch else []
    for grading in (whole, *(Grading(repository, f"{c}^", c, commands, spec.test_paths, among=p) for c, p in later)):
        if spec.keeps_tests and not failure_with_targets_tests(checks):
            checks += _with_targets_tests(checker, grading, base)
    return replace(found, checks=tuple(checks), tests=tests, ran_s=time.monotonic() - began)


def _lacks_services(found: Checked) -> bool:
    return any(check.is_service and check.decides for check in found.checks)


def _with_targets_tests(checker: Checker, grading: Grading, base: str) -> list[CheckRun]:
    """Check the change with the target's version of what decides its checks, if it has touched any of that."""
    if (restored := grading.with_targets_tests()) is None:
        return []
    tree, paths = restored
    is_local = grading.concern_no_other_test(paths) and checker.commands_for(paths)
    edited = [path for path in paths if grading.is_on_target(path)]
    if is_local and not edited:
        return []  # The target's tests are all as they were, and have just passed.
    named = ", ".join(map(one_line, paths[:_PATHS_NAMED])) + (" and more" if len(paths) > _PATHS_NAMED else "")
    checker.note(heading := f"The change with the target's version of {named}")
    commit = checker.repository.commit(tree, base, f"{heading}\n", time.time())
    run = checker.run_through(commit, checker.commands_for(edited)) if is_local else None
    # Files that fail alone may only need the rest of the suite.
    if run is None or failure_among(run.found.checks):
        run = checker.run_on(commit, checker.spec.flaky_retries)
    return [replace(check, variant="targets_tests", restored=named) for check in run.found.checks]


def _test_evidence(
    checker: Checker, base: str, whole: Grading, run: CheckerRun, checks: list[CheckRun]
) -> dict[str, TestEvidence]:
    """The evidence for each change that has passed. The runs that look for a proof are added to `checks`."""
    spec, after = checker.spec, run.results
    targets = targets_reports(checker, base, run)
    shared = [results for argv, results in targets.items() if argv in run.reports]
    compared = None if after is None else TestsCompared(merged(shared), after, *whole.test_texts())
    if compared and not shared:
        compared.new = {}  # Nothing is known of the target's tests, so none can be called new.
    findings = (*missing_reports(run, targets), *(compared.findings() if compared else ()))
    evidence: dict[str, TestEvidence] = {}
    for commit in spec.commits:
        prover = Prover(checker, commit, run, compared)
        found, counts, unrun = prover.evidence(), None, tuple(prover.unrun_files(compared) if compared else ())
        if compared:
            added = prover.added(compared.new.values()) if spec.is_for_a_batch else len(compared.new)
            counts = replace(counts_of(compared.after), added=added)
        if commit in spec.exams:
            examination = Examination(checker, commit, after or {})
            found = replace(found, exam=examination.result())
            checks += examination.checks
        evidence[commit] = replace(found, counts=counts, findings=(*findings, *unrun, *found.findings))
        checks += prover.checks
    return evidence


def _checker(context: Context, repository: Repository, job: Verify | Probe) -> Checker:
    folder = context.layout.clones / f"{job.key.partition('@')[0]}@verify"
    return Checker(context, repository, job.check, folder, job.key)


def verify(context: Context, job: Verify) -> Checked:
    with open_repository(context, job.check.environment.target) as repository:
        return verify_candidate(_checker(context, repository, job))


def probe(context: Context, job: Probe) -> Checked:
    """A probe that could not be run says nothing against the commit, so that must not be reverted for it."""
    if _lacks_services(found := _run_probe(context, job)):
        raise Refused(found.checks[-1].failure)
    return found


def _run_probe(context: Context, job: Probe) -> Checked:
    with open_repository(context, job.check.environment.target) as repository:
        return _checker(context, repository, job).check()


def check_baseline(
    context: Context, job: CheckBaseline, verify: Callable[[Context, Verify], Checked]
) -> BaselineChecked:
    # No task's ending removes this job's checkout, so the job must unwind and remove it.
    signal.signal(signal.SIGTERM, lambda _signal, _frame: sys.exit(1))
    name, target = job.key.partition("@")[0], job.environment.target
    with open_repository(context, target) as repository:
        commit = job.commit or repository.tip(target.branch, target.remote, name)
        if target.remote and not job.commit:
            repository.git.run("update-ref", "-d", private_ref(name, "tip"))
        if commit == job.skip_commit:
            return BaselineChecked(commit=commit)
        landed_by = repository.objects.text("log", "-1", f"--format=%(trailers:key={TASK},valueonly)", commit).strip()
    check = CheckSpec(
        environment=job.environment,
        tests=job.tests,
        commit=commit,
        stage=job.stage,
        commands=job.commands,
        flaky_retries=job.flaky_retries,
    )
    if job.stage == "health_probe":
        return BaselineChecked(
            commit=commit, landed_by=landed_by, found=_run_probe(context, Probe(key=job.key, check=check))
        )
    check = replace(check, stage="verify", afresh=True)
    return BaselineChecked(commit=commit, landed_by=landed_by, found=verify(context, Verify(key=job.key, check=check)))


def probe_first(context: Context, job: ProbeFirst) -> ProbedFirst:
    whose = job.check.environment.sandbox
    if problem := why_withheld(context, whose, whose.settings.sandbox):
        return ProbedFirst(blocker=Blocker(text=f"its health probe waits: {problem}"))

    def failure_at(commit: str) -> CheckRun | None:
        check = replace(job.check, commit=commit, target=None, tree=None)
        return failure_among(_run_probe(context, Probe(key=job.key, check=check)).checks)

    failed = failure_at(job.parent)
    return ProbedFirst(target_failure=failed, mended=bool(failed) and not failure_at(job.check.commit))
