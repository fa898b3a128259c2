"""A worker's jobs on the repository, which it reaches only through the remote."""

from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from reconciler import durable
from reconciler.executors.checks import CheckFailed, run_setup
from reconciler.executors.verification import verify_candidate
from reconciler.git import remote_attempts
from reconciler.git.clone import Clone
from reconciler.git.repository import Repository
from reconciler.integrations.temporal.model import CheckoutJob, Fetch, Push, VerifyCheckout
from reconciler.model.change_jobs import Checked
from reconciler.model.report import Failure
from reconciler.model.task import terms_of
from reconciler.spec.compiled import digest
from reconciler.workspace.context import Context

_MIRRORS = ".reconciler-mirrors"  # Clones borrow their objects from here, and the sandbox hides state/.


def _mirror(context: Context, job: CheckoutJob[Any]) -> Repository:
    mirrors: Path = context.layout.root / _MIRRORS
    durable.create(mirrors / ".gitignore", b"*\n")
    with FileLock(mirrors / "lock"):
        return remote_attempts.open_mirror(mirrors / digest(job.remote)[:12])


def fetch(context: Context, job: Fetch) -> Failure | None:
    folder, terms = context.layout.clones / job.name, terms_of(job.task)
    setup = partial(run_setup, context, job.task, folder, job.key) if terms.setup else None
    with _mirror(context, job) as mirror:
        try:
            remote_attempts.fetch_start(mirror, job.remote, job.task, folder, terms.target.branch, setup)
        except CheckFailed as failed:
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


def verify(context: Context, job: VerifyCheckout) -> Checked:
    with _mirror(context, job) as mirror:
        mirror.git.run("update-ref", "refs/heads/latest", mirror.fetch(job.remote, job.ref, job.ref), ok=(0, 128))
        mirror.git.run("update-ref", "-d", job.ref, ok=(0, 1, 128))
        durable.make_folder(context.layout.logs)
        return verify_candidate(context, mirror, job.task, context.layout.clones / job.name, job.name)
