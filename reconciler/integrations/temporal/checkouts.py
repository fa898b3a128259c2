"""A worker's jobs on the repository, which it reaches only through the remote."""

from functools import partial
from pathlib import Path

from filelock import FileLock

from reconciler import durable
from reconciler.executors.checks import CommandFailed, run_setup, verify_commit
from reconciler.git import remote_attempts
from reconciler.git.clone import Clone
from reconciler.git.repository import Repository
from reconciler.model.attempt import Failure
from reconciler.model.change_jobs import Progress as Verdict
from reconciler.model.effects import Job
from reconciler.model.task import Task
from reconciler.spec.compiled import Argv, digest
from reconciler.workspace.context import Context

_MIRRORS = ".reconciler-mirrors"  # Clones borrow their objects from here, and the sandbox hides state/.


class CheckoutJob(Job, frozen=True, kw_only=True):
    task: Task
    remote: str
    name: str
    """Of the checkout's folder, and of the log."""


class Fetch(CheckoutJob, frozen=True, kw_only=True):
    """Make the attempt's clone. Answers with a Failure, or nothing."""

    handler = "integrations.temporal.checkouts:fetch"


class Push(CheckoutJob, frozen=True, kw_only=True):
    """Push the clone's snapshot, and remove the clone. Answers with why it must not be pushed, or nothing."""

    handler = "integrations.temporal.checkouts:push"


class Verify(CheckoutJob, frozen=True, kw_only=True):
    handler = "integrations.temporal.checkouts:verify"
    ref: str
    commands: tuple[Argv, ...]


def _mirror(context: Context, job: CheckoutJob) -> Repository:
    mirrors: Path = context.layout.root / _MIRRORS
    durable.create(mirrors / ".gitignore", b"*\n")
    with FileLock(mirrors / "lock"):
        return remote_attempts.open_mirror(mirrors / digest(job.remote)[:12])


def fetch(context: Context, job: Fetch) -> Failure | None:
    folder, repository = context.layout.clones / job.name, context.settings.repository
    setup = partial(run_setup, context, job.task, folder, context.layout.log(job.key)) if repository.setup else None
    with _mirror(context, job) as mirror:
        try:
            remote_attempts.fetch_start(mirror, job.remote, job.task, folder, repository.branch, setup)
        except CommandFailed as failed:
            Clone(mirror, folder).remove()
            return Failure(cause="setup", detail=str(failed))
    return None


def push(context: Context, job: Push) -> str | None:
    with _mirror(context, job) as mirror:
        clone = Clone(mirror, context.layout.clones / job.name)
        try:
            remote_attempts.push_result(mirror, job.remote, job.task, clone)
        except remote_attempts.Withheld as withheld:
            return str(withheld)
        clone.remove()
        mirror.git.run("update-ref", "-d", remote_attempts.attempt_ref(job.task, "start"), ok=(0, 1, 128))
    return None


def verify(context: Context, job: Verify) -> Verdict:
    with _mirror(context, job) as mirror:
        mirror.git.run("update-ref", "refs/heads/latest", mirror.fetch(job.remote, job.ref, job.ref), ok=(0, 128))
        mirror.git.run("update-ref", "-d", job.ref, ok=(0, 1, 128))
        folder, log = context.layout.clones / job.name, context.layout.log(job.name)
        durable.make_folder(log.parent)
        return verify_commit(context, mirror, job.task, folder, job.commands, log)
