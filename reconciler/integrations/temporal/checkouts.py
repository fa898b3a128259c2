"""A worker's jobs on the repository, which it reaches only through the remote."""

from contextlib import suppress
from functools import partial

from filelock import FileLock

from reconciler import durable
from reconciler.checks.handlers.checker import Checker
from reconciler.checks.handlers.verification import verify_candidate
from reconciler.checks.model.jobs import Checked
from reconciler.config.compiled import digest
from reconciler.core.reason import Cause
from reconciler.git.clone import CheckFailed, Clone
from reconciler.git.command import GitFailed
from reconciler.git.repository import Repository
from reconciler.integrations.temporal.model import Fetch, Push, VerifyCheckout
from reconciler.merge.handlers import remote_attempts
from reconciler.store.context import Context
from reconciler.tasks.handlers.clones import set_up_clone
from reconciler.tasks.model.report import Failure


def _mirror(context: Context, remote: str, commit: str | None) -> Repository:
    mirrors = context.layout.mirrors
    durable.create(mirrors / ".gitignore", b"*\n")
    with FileLock(mirrors / "lock"):
        # Git fetches only between repositories of one hash, and a commit's id shows which the remote has.
        if len(commit or "") == 64:
            return remote_attempts.open_mirror(mirrors / f"{digest(remote)[:12]}-sha256", "sha256")
        return remote_attempts.open_mirror(mirrors / digest(remote)[:12])


def _drop(mirror: Repository, ref: str) -> None:
    with suppress(GitFailed):  # A ref that is left does no harm.
        mirror.change_own_refs({ref: None})


def fetch(context: Context, job: Fetch) -> Failure | None:
    folder, terms = context.layout.clones / job.name, job.work.terms
    setup = partial(set_up_clone, context, job.environment, folder, job.key) if terms.setup else None
    with _mirror(context, job.remote, job.work.change.base) as mirror:
        try:
            remote_attempts.fetch_start(mirror, job.remote, job.work, folder, terms.target.branch, setup)
        except CheckFailed as failed:
            Clone(mirror, folder).remove()
            return Failure(cause=Cause.SETUP, detail=str(failed))
    return None


def push(context: Context, job: Push) -> str | None:
    with _mirror(context, job.remote, job.work.change.base) as mirror:
        clone = Clone(mirror, context.layout.clones / job.name)
        try:
            remote_attempts.push_result(mirror, job.remote, job.work, clone)
        except remote_attempts.Withheld as withheld:
            return str(withheld)
        clone.remove()
        _drop(mirror, remote_attempts.attempt_ref(job.work, "start"))
    return None


def verify(context: Context, job: VerifyCheckout) -> Checked:
    with _mirror(context, job.remote, job.check.commit) as mirror:
        mirror.git.run("update-ref", "refs/heads/latest", mirror.fetch(job.remote, job.ref, job.ref), ok=(0, 128))
        _drop(mirror, job.ref)
        durable.make_folder(context.layout.logs)
        return verify_candidate(Checker(context, mirror, job.check, context.layout.clones / job.name, job.name))
