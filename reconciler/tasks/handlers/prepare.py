"""Makes what an attempt needs, wherever it will run."""

from functools import partial
from pathlib import Path

from reconciler import durable
from reconciler.agents.dialects import dialect_of
from reconciler.checks.handlers.checker import Checker
from reconciler.checks.handlers.setup.running import Setup
from reconciler.checks.model.evidence import failure_among
from reconciler.checks.model.jobs import CheckEnvironment, CheckSpec, environment_of
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.errors import DiskFull, Refused
from reconciler.git.clone import CheckFailed
from reconciler.git.clone_contents import setup_failure_in
from reconciler.git.command import GitFailed, RemoteUnreachable
from reconciler.merge.handlers.commits import clone_of, open_repository
from reconciler.merge.handlers.earlier_landing import forgotten_work
from reconciler.merge.handlers.views import review_material
from reconciler.merge.model.work import work_of
from reconciler.sandbox.bubblewrap import why_withheld
from reconciler.store.context import Context
from reconciler.tasks.controllers.overlap import has_own_scope, overlaps
from reconciler.tasks.controllers.services import may_mend_services
from reconciler.tasks.handlers.capabilities import write_capabilities
from reconciler.tasks.handlers.clones import begin
from reconciler.tasks.handlers.local import prepare_launch, sandbox_failure
from reconciler.tasks.handlers.prompt import broken_service_section, build_prompt, setup_section
from reconciler.tasks.model.effects import Prepare, Prepared
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.task import TaskRole, TaskView, terms_of

_TURN_PATIENCE_S = 60


def prepare(context: Context, job: Prepare) -> Prepared:
    task, prepared = job.task, Prepared()
    try:
        prompt = build_prompt(context, task) if task.spec.prompt_digest else None
        executor = task.last_attempt.executor
        runs_here = executor.starts_process and executor.shares_disk
        if runs_here and (failure := sandbox_failure(context, task)):
            return Prepared(failure=failure)
        if task.spec.scope and (forgotten := forgotten_work(context, task)):
            return forgotten
        if task.spec.scope:
            prepared = _prepare_clone(context, job)
        if prepared.failure:
            return prepared
        if runs_here and (failure := prepare_launch(context, task) or _services_failure(context, job, prepared)):
            return replace(prepared, failure=failure)
        if prompt and task.role is TaskRole.REVIEWER:
            prompt += review_material(context, task)
        if prompt and task.spec.scope:
            prompt += setup_section(setup_failure_in(context.layout.workdir(task)))
            prompt += broken_service_section(task) if _may_mend_services(task, prepared) else ""
    except RemoteUnreachable as failed:
        return Prepared(failure=Failure(cause=Cause.NO_REMOTE, detail=str(failed)))
    except GitFailed:
        raise  # It is a `Refused`, but another try may well work.
    except Refused as refusal:
        return Prepared(refusal=str(refusal))
    if task.spec.spawns:  # An outside worker gets no launch that would make it.
        durable.make_folder(context.layout.planned_tasks(task.attempt_key))
    if prompt:
        prompt = dialect_of(task.last_attempt.agent).framed(prompt)
        durable.replace(context.layout.prompt(task.attempt_key), prompt.encode(), sync=True)
        durable.sync_folder(context.layout.prompts)
    return prepared


def _prepare_clone(context: Context, job: Prepare) -> Prepared:
    task, layout = job.task, context.layout
    write_capabilities(context, task)
    # A person's `git add -A`, `git stash -u` or `git clean` must not take the ledger and the clones.
    durable.create(layout.state / ".gitignore", b"*\n")
    setup = partial(run_setup, context, task, layout.workdir(task), job.key) if terms_of(task).setup else None
    try:
        prepared = begin(context, task, setup)
    except (DiskFull, OSError, GitFailed):
        _remove_half_made_clone(context, task)
        raise
    if not has_own_scope(context.settings, task):  # It gets no warning, and a long backlog is slow to read.
        return prepared
    context.store.refresh()
    return replace(prepared, overlapping=overlaps(context.store.records, [task])[task.id])


def _may_mend_services(task: TaskView, prepared: Prepared) -> bool:
    return may_mend_services(task, prepared.saved or (task.change and task.change.saved))


def _services_failure(context: Context, job: Prepare, prepared: Prepared) -> Failure | None:
    """Why the services do not start on the bare target. It is asked only where the earlier work may be at fault."""
    task = job.task
    if not (prepared.base and _may_mend_services(task, prepared)):
        return None
    check = CheckSpec(environment=environment_of(task), commit=prepared.base, stage="verify", commands=())
    with open_repository(context, terms_of(task).target) as repository:
        folder = context.layout.clones / f"{task.id}@verify"
        failed = Checker(context, repository, check, folder, job.key, _TURN_PATIENCE_S).services_failure(prepared.base)
    return failed and Failure(cause=Cause.NO_SERVICE, detail=failed.failure or "")


def _remove_half_made_clone(context: Context, task: TaskView) -> None:
    """Such a clone holds nobody's work, and on a full disk it may be all that keeps the other tasks from going on."""
    with open_repository(context, terms_of(task).target) as repository:
        if (clone := clone_of(context, repository, work_of(task))).is_half_made:
            clone.remove()


def run_setup(context: Context, task: TaskView, folder: Path, log: str, is_target: bool) -> None:
    """In the agent's own clone. Raises CheckFailed."""
    if problem := why_withheld(context, task.sandbox, task.runs_as.settings.sandbox):
        if not (task.round.handover or task.last_attempt.executor.starts_process):
            return  # An outside worker needs no sandbox to start, and its prompt says that setup was not run.
        raise CheckFailed(problem, "")
    set_up_clone(context, environment_of(task), folder, log, is_target)


def set_up_clone(context: Context, environment: CheckEnvironment, folder: Path, log: str, is_target: bool) -> None:
    """Raises CheckFailed."""
    done = Setup(context, environment, folder, log, is_target=is_target, for_agent=True).run()
    if failed := failure_among(done.checks):
        raise CheckFailed(failed.failure or "", done.output)
