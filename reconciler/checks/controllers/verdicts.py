"""What follows from the runs of a change's verification."""

from collections.abc import Iterator, Sequence

from reconciler.checks.controllers.mending import drop_earlier_change
from reconciler.checks.model.evidence import (
    NOT_LOOKED_FOR,
    CheckRun,
    Stage,
    TestEvidence,
    failure_among,
    failure_with_targets_tests,
    flakiness,
)
from reconciler.checks.model.exam import ExamResult
from reconciler.checks.model.jobs import Checked, CheckSpec, Verify, environment_of
from reconciler.config.compiled import Argv
from reconciler.config.values import replace
from reconciler.core.jobs import job_controller
from reconciler.core.notices import notify
from reconciler.core.reason import Cause, Reason
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.controllers.route import advance
from reconciler.merge.controllers.stack import is_stacked, resize, stack_of
from reconciler.merge.controllers.stages import block, call_off, cancellable, escalate, job_failed
from reconciler.merge.controllers.time_limits import note_durations
from reconciler.merge.model.change import Change, ChangeState, Suspicion, candidate_sha
from reconciler.tasks.controllers.lookup import settings_of, task_of, task_view
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.task import Task, terms_of
from reconciler.tasks.model.view import TaskView, change_of

_CHECKOUT_S = 600
_RUNS_MAX = 30  # With every repeat of a flaky check, the proof, and the runs with the target's tests.
_IN_PLACE = "Your earlier work is in place."


def _fault_in(checks: Sequence[CheckRun], output: str) -> tuple[Failure, str] | None:
    """How the commit itself failed, and what its agent is told."""
    failed = failure_among(checks)
    if failed is None or failed.failure is None:
        return None
    feedback = (
        f"Verification failed in a clean checkout of your change, merged onto the target branch. {_IN_PLACE} "
        + "\n".join([failed.failure, *failed.excerpt, *(f"Failed: {name}" for name in failed.failed_tests)])
        + f"\n\nThe end of its output:\n\n{output}"
    )
    return Failure(cause=Cause.VERIFICATION, detail=failed.failure), feedback


def _lack_of_proof(tests: TestEvidence) -> tuple[Failure, str] | None:
    """The failure of a task that must prove its change, unless it has."""
    if tests.proof:
        return None
    detail = tests.why_unproven
    feedback = (
        f"This task must prove its change with a test that fails without it and passes with it, but {detail}. "
        f"{_IN_PLACE} Add such a test."
    )
    return Failure(cause=Cause.UNPROVEN, detail=detail), feedback


def warn_of_flakes(world: World, change: Change, checks: Sequence[CheckRun]) -> None:
    if flaky := flakiness(checks):
        notify(world, "warning", change.id, f"{change.id}: {flaky}. See `reconcile logs {change.id} --checks`")


def time_for(task: TaskView, commands: int) -> float:
    """The job limits each command itself; this is for when the job hangs."""
    return _RUNS_MAX * (_CHECKOUT_S + (commands + len(terms_of(task).setup)) * task.spec.timeout_s)


def check_of(world: World, task: TaskView, commit: str, stage: Stage, commands: Sequence[Argv]) -> CheckSpec:
    """A check of the task's change, as it is in this commit."""
    change = change_of(task)
    if change.comparison is None:
        raise Refused(f"{commit[:12]} has not been seen by the scope guard")
    return CheckSpec(
        environment=environment_of(task),
        commit=commit,
        stage=stage,
        commands=tuple(commands),
        flaky_retries=settings_of(world, task).repository.queue.flaky_retries,
        target=change.target_sha,
        tree=change.comparison.tree,
    )


def _papers(world: World, changes: Sequence[Change]) -> Iterator[tuple[str, str]]:
    for change in changes:
        task = task_of(world, change)
        if task.exam and task.exam.paper and task.exam.prompt_digest == task.spec.prompt_digest:
            yield candidate_sha(change), task.exam.paper


def _verification(world: World, change: Change) -> Verify:
    task, commit, batch = task_view(world, change), candidate_sha(change), change.entry.batch
    check = replace(
        check_of(world, task, commit, "verify", task.verify_commands),
        base=batch.base if batch else f"{commit}^",
        # Tools that check only what differs from the target must see the whole batch.
        target=batch.base if batch else change.target_sha,
        keeps_tests=change.requires.keeps_tests or bool(batch and batch.commits),
        test_paths=terms_of(task).all_test_paths,
        tests=terms_of(task).tests,
        own_commands=len(task.verify_commands) - len(task.repository_checks),
        exams=dict(_papers(world, (*_covered_by(world, change), change))),
        batch=batch,
        is_stacked=bool(change.entry.onto or batch),
    )
    return Verify(key=task.key, check=check, timeout_s=time_for(task, len(check.commands)))


def _passed_the_repositorys(task: Task, checks: Sequence[CheckRun]) -> bool:
    """Whether only the task's own `verify` has failed. The repository's commands run first, and stop at a failure."""
    return sum(check.stage == "verify" and check.decides for check in checks) > len(task.repository_checks)


def _exam_result(task: Task, found: ExamResult | None) -> ExamResult | None:
    """What the exam says of the task's change, given what the run of its tests has found, if there was one."""
    if (exam := task.exam) is None:
        return None
    if exam.prompt_digest != task.spec.prompt_digest:
        return ExamResult(why_none="its examiner's tests are for an earlier text of the task")
    if found and found.verdict == "passed" and exam.is_disclosed:
        return ExamResult(why_none="it passes its examiner's tests, but its author has seen them")
    return found or ExamResult(why_none=exam.why_none or "its examiner's tests were not run")


def _tests_of(world: World, change: Change, found: Checked) -> TestEvidence:
    """What a run says of the tests of one change that it covers, bound to that change's tree."""
    tests = found.tests.get(candidate_sha(change)) or NOT_LOOKED_FOR
    exam = _exam_result(task_of(world, change), tests.exam)
    return replace(tests, tree=change.comparison.tree if change.comparison else "", exam=exam)


def _covered_by(world: World, change: Change) -> list[Change]:
    """The changes ahead of this one that its run was for."""
    commits = change.entry.batch.commits if change.entry.batch else ()
    return [other for other in stack_of(world, change.queue) if other.merge_sha in commits]


def _casts_doubt(world: World, change: Change, found: Checked) -> bool:
    """Whether a batch's run says something against one of its changes. The search for a failure then finds which."""
    members = [replace(each, tests=_tests_of(world, each, found)) for each in (*_covered_by(world, change), change)]
    if any(each.missing_sign_off or (each.tests and each.tests.all_findings) for each in members):
        return True
    return bool(failure_with_targets_tests(found.checks)) or any(run.leak for run in found.checks)


def _suspicion(world: World, change: Change, found: Checked) -> Suspicion | None:
    if fault := _fault_in(found.checks, found.output):
        # The parent of a revised pull request is its own branch, and says nothing of the target.
        may_be_the_targets = not (change.published or _passed_the_repositorys(task_of(world, change), found.checks))
        return Suspicion(stage="verify" if may_be_the_targets else None, failure=fault[0], feedback=fault[1])
    must_prove = task_of(world, change).must_prove(change.comparison) and not found.names_its_task
    fault = _lack_of_proof(_tests_of(world, change, found)) if must_prove else None
    return fault and Suspicion(stage=None, failure=fault[0], feedback=fault[1])


def _verified(world: World, change: Change, found: Checked) -> None:
    if found.blocker:
        return block(world, change, found.blocker)
    if not (found.checks or found.names_its_task):
        return escalate(world, change, Reason(cause=Cause.JOB_FAILED, detail="its verification ran no command"))
    suspicion, stacked = _suspicion(world, change, found), is_stacked(world, change)
    doubtful = change.entry.batch and _casts_doubt(world, change, found)
    if suspicion or doubtful or found.names_its_task:
        if stacked and not any(other.state is ChangeState.SUSPECT for other in stack_of(world, change.queue)):
            resize(world, change.queue, 1 / 2)
        world.transition(change, ChangeState.SUSPECT, "", suspicion=suspicion, checks=found.checks if suspicion else ())
        return None
    for covered in _covered_by(world, change):
        world.update(covered, tests=_tests_of(world, covered, found))
        drop_earlier_change(world, covered)
    change = world.update(change, checks=found.checks, tests=_tests_of(world, change, found))
    drop_earlier_change(world, change)
    warn_of_flakes(world, change, found.checks)
    note_durations(world, change)
    if stacked:
        world.transition(change, ChangeState.STACKED, "")
        return None
    return advance(world, change)


CONTROLLERS = (
    cancellable(job_controller(Change, ChangeState.VERIFYING, _verification, _verified, job_failed), call_off),
)
