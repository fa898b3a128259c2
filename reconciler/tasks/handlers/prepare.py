"""Makes what an attempt needs, wherever it will run."""

from reconciler import durable
from reconciler.agents.dialects import dialect_of
from reconciler.checks.handlers.checker import Checker
from reconciler.checks.model.jobs import CheckSpec
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.errors import DiskFull, Refused
from reconciler.git.clone_contents import setup_failure_in
from reconciler.git.command import GitFailed, RemoteUnreachable
from reconciler.git.repository import Repository
from reconciler.merge.handlers.commits import clone_of, open_repository
from reconciler.merge.handlers.earlier_landing import forgotten_work
from reconciler.store.context import Context
from reconciler.tasks.handlers.capabilities import write_scope_copy
from reconciler.tasks.handlers.clones import make_clone
from reconciler.tasks.handlers.local import prepare_launch, sandbox_failure
from reconciler.tasks.handlers.prompt import broken_service_section, build_prompt, setup_section
from reconciler.tasks.model.preparation import CloneSpec, Prepare, Prepared
from reconciler.tasks.model.report import Failure

_TURN_PATIENCE_S = 60


def prepare(context: Context, job: Prepare) -> Prepared:
    layout, prepared = context.layout, Prepared()
    try:
        prompt = build_prompt(context, job.brief) if job.brief else ""
        if job.launch and (failure := sandbox_failure(context, job.launch)):
            return Prepared(failure=failure)
        if job.clone:
            with open_repository(context, job.clone.work.terms.target) as repository:
                if job.seeks_forgotten_work and (forgotten := forgotten_work(repository, job.clone.work)):
                    return forgotten
                prepared = _prepare_clone(context, repository, job, job.clone)
        if prepared.failure:
            return prepared
        if job.launch and (failure := prepare_launch(context, job.launch)):
            return replace(prepared, failure=failure)
        if job.clone:
            prompt += setup_section(setup_failure_in(layout.clones / job.clone.work.id))
        if job.clone and job.failed_service is not None and (prepared.saved or job.clone.work.change.saved):
            if prepared.base and (failure := _services_failure(context, job.clone, prepared.base, job.key)):
                return replace(prepared, failure=failure)
            prompt += broken_service_section(job.failed_service)
    except RemoteUnreachable as failed:
        return Prepared(failure=Failure(cause=Cause.NO_REMOTE, detail=str(failed)))
    except GitFailed:
        raise  # It is a `Refused`, but another try may well work.
    except Refused as refusal:
        return Prepared(refusal=str(refusal))
    if job.plans:  # An outside worker gets no launch that would make it.
        durable.make_folder(layout.planned_tasks(job.attempt_key))
    if job.brief:
        durable.replace(layout.prompt(job.attempt_key), dialect_of(job.brief.agent).framed(prompt).encode(), sync=True)
        durable.sync_folder(layout.prompts)
    return prepared


def _prepare_clone(context: Context, repository: Repository, job: Prepare, clone: CloneSpec) -> Prepared:
    write_scope_copy(context, clone.scope_copy)
    # A person's `git add -A`, `git stash -u` or `git clean` must not take the ledger and the clones.
    durable.create(context.layout.state / ".gitignore", b"*\n")
    try:
        prepared = make_clone(context, repository, clone, job.key)
    except (DiskFull, OSError, GitFailed):
        # Such a clone holds nobody's work, and on a full disk it may be all that keeps the other tasks from going on.
        if (left := clone_of(context, repository, clone.work)).is_half_made:
            left.remove()
        raise
    return replace(prepared, overlapping=job.overlapping())


def _services_failure(context: Context, clone: CloneSpec, base: str, log: str) -> Failure | None:
    """Why the services do not start on the bare target. It is asked only where the earlier work may be at fault."""
    check = CheckSpec(environment=clone.environment, commit=base, stage="verify", commands=())
    with open_repository(context, clone.environment.target) as repository:
        folder = context.layout.clones / f"{clone.work.id}@verify"
        failed = Checker(context, repository, check, folder, log, _TURN_PATIENCE_S).services_failure(base)
    return failed and Failure(cause=Cause.NO_SERVICE, detail=failed.failure or "")
