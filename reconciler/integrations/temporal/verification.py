"""Has a worker verify a candidate. It runs within the verify job, which may wait, so it needs no relay."""

import asyncio
import contextlib
import signal
import time

import msgspec

from reconciler.checks.handlers.timing import timed
from reconciler.checks.model.jobs import Checked, Verify
from reconciler.config.compiled import digest
from reconciler.config.terms import Target
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.git.command import GitFailed
from reconciler.git.repository import private_ref
from reconciler.integrations.temporal.client import Follower
from reconciler.integrations.temporal.connection import Link
from reconciler.integrations.temporal.messages import Order, Verification, new_order
from reconciler.integrations.temporal.spool import Spool
from reconciler.merge.handlers.commits import open_repository
from reconciler.merge.model.change import Blocker
from reconciler.store.blobs import load_blob
from reconciler.store.context import Context

_LOOK_EVERY_S = 0.25
_WORKER_WITHIN_S = 60


def verify_on_worker(context: Context, job: Verify) -> Checked:
    """Trouble with Temporal or a worker is a blocker, and never counts against the work."""
    commit, remote = job.check.commit, job.check.environment.target.remote
    if not remote:
        raise Refused("temporal.verify_queue needs repository.remote in reconciler.yaml")
    order, ref = _order(context, job)
    spool = Spool(context.layout, job.key, context.layout.exchange / job.key)
    with open_repository(context, job.check.environment.target) as repository:
        repository.push(remote, f"+{commit}:{ref}")
        spool.mark("order", msgspec.json.encode(order))
        with timed(context, job.key, job.check.commands):  # From here, the worker's whole run is one command.
            waited_for = asyncio.run(_follow(context, spool))
        with contextlib.suppress(GitFailed):  # A ref that is left does no harm.
            repository.push(remote, f":{ref}")
    seen = spool.read()
    if seen and seen.verdict:
        return replace(seen.verdict, checks=tuple(replace(check, log=job.key) for check in seen.verdict.checks))
    failure = seen and seen.sighting.failure
    text = waited_for or (failure and f"did not end: {failure.detail}") or "was stopped"
    return Checked(blocker=Blocker(text=f"its verification {text}"))


async def _follow(context: Context, spool: Spool) -> str | None:
    """Returns what it was waiting for, if it gave up."""
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, spool.mark, "stop")
    follower, began, waited_for = Follower(context, Link(context), spool), time.monotonic(), None
    while not follower.over:
        await follower.step()
        unreachable = not spool.has("offered")
        if follower.sighting.phase == "absent" and (unreachable or time.monotonic() - began > _WORKER_WITHIN_S):
            waited_for = waited_for or follower.sighting.waiting
            spool.mark("stop")
        await asyncio.sleep(_LOOK_EVERY_S)
    return waited_for


def _order(context: Context, job: Verify) -> tuple[Order, str]:
    """The order, and the ref under which the worker finds the commit."""
    check, environment = job.check, job.check.environment
    commands_s = (len(environment.setup) + len(check.commands)) * environment.timeout_s
    order = new_order(
        context.about(environment.target.name),
        job.key,
        check.commit,
        context.settings.temporal.verify_queue,
        commands_s,
    )
    ref = private_ref(environment.sandbox.task, f"verify-{digest(order.workflow_id)[:12]}")
    # Our path means nothing there, and the remote may hold a credential.
    target, whose = (
        Target(repository=".", branch=environment.target.branch),
        replace(environment.sandbox, repository="."),
    )
    texts = {paper: load_blob(context.layout, paper) for paper in check.exams.values()}
    sent = replace(check, environment=replace(environment, target=target, sandbox=whose), texts=texts)
    return replace(order, verification=Verification(key=job.key, check=sent, ref=ref), source=environment.target), ref
