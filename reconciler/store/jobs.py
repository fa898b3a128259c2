"""Runs our own slow effects as jobs, and reads their answers."""

from pathlib import Path
from typing import Any

import msgspec

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.config.settings import Settings
from reconciler.core.effects import EffectResult, EndJob, Job, ResultOf
from reconciler.core.record import FORMAT
from reconciler.files import read_tail
from reconciler.pipelines.model.run import Check
from reconciler.process import claims
from reconciler.process.launcher import Launch
from reconciler.store.context import Context, without_our_secrets
from reconciler.store.migrations.files import may_have_failed_for_the_upgrade

_ANSWER_BYTES_MAX = 32 * 1024 * 1024
_KILLED = (-9, -15)
"""From outside. After any other signal, such as a crash's, running it again would end in the same way."""


class JobOrder(msgspec.Struct):
    """What a job's process is told."""

    root: bytes
    settings: Settings
    kind: str
    job: msgspec.Raw


class JobAnswer(msgspec.Struct):
    """What a job's process leaves: the handler's value, or its error."""

    value: Any = None
    error: str | None = None
    lost: bool = False
    disk_full: bool = False
    no_remote: bool = False
    format: int = 0
    """The format of the release that ran the job."""

    def result(self) -> EffectResult:
        if self.format != FORMAT and may_have_failed_for_the_upgrade(self.value, self.error):
            return EffectResult(error="was under way during an upgrade", lost=True)
        return EffectResult(
            value=self.value, error=self.error, lost=self.lost, disk_full=self.disk_full, no_remote=self.no_remote
        )


def answer_path(context: Context, key: str) -> Path:
    return context.layout.logs / f"{key}.answer"


def advance_job(context: Context, job: Job[Any]) -> str:
    """Start the job if nobody has, or clear up after it if it died. Returns the phase that it was in.

    Unlike other effects, the same job may be ordered from outside the writer lock.
    """
    path = context.job(job.key)
    phase = claims.probe(path).phase
    if phase == "lost":
        claims.kill(path)
    elif phase == "absent" and context.launcher.wanted(path):
        context.launcher.launch(
            path, _check_launch(context, job) if isinstance(job, Check) else _own_launch(context, job)
        )
    return phase


def _check_launch(context: Context, job: Check) -> Launch:
    """A gate's check is the job's own process."""
    return Launch(
        argv=list(job.argv),
        cwd=str(context.layout.root),
        env=without_our_secrets(context),
        timeout_s=job.timeout_s,
        stdout=str(context.layout.log(job.key)),
    )


def _own_launch(context: Context, job: Job[Any]) -> Launch:
    order = JobOrder(
        bytes(context.layout.root), context.settings, type(job).__name__, msgspec.Raw(msgspec.json.encode(job))
    )
    return Launch(
        argv=[],
        order=msgspec.json.encode(order),
        cwd=str(context.layout.root),
        env=context.environment,
        timeout_s=job.timeout_s,
        stdout=str(context.layout.log(job.key)),
        result=str(answer_path(context, job.key)),
        result_bytes_max=_ANSWER_BYTES_MAX,
    )


def result_of(context: Context, query: ResultOf) -> EffectResult | None:
    if result := context.results.get(query.key):
        return result
    ending = claims.probe(context.job(query.key)).ending
    if ending is None:
        return None
    if ending.moved:
        return EffectResult(error="was interrupted by a move of the workspace", lost=True)
    if ending.code == 0 and (ending.result_bytes or not ending.limit):
        return (
            msgspec.json.decode(ending.result_bytes, type=JobAnswer).result() if ending.result_bytes else EffectResult()
        )
    if ending.limit in ("timeout", "log"):
        return EffectResult(error="took too long" if ending.limit == "timeout" else "printed too much")
    if ending.lost or ending.limit or (ending.code or 0) in _KILLED:
        return EffectResult(error="was interrupted", lost=True)
    last_line = one_line(redact(read_tail(context.layout.log(query.key), 1000)).strip().rpartition("\n")[2], 300)
    return EffectResult(error=ending.error or f"exited {ending.code}" + (f": {last_line}" if last_line else ""))


def end_job(context: Context, effect: EndJob) -> bool:
    (claims.kill if effect.force else claims.ask_to_stop)(path := context.job(effect.job))
    if claims.probe(path).phase == "lost":  # It has no supervisor to give it a grace period.
        claims.kill(path)
    return claims.probe(path).phase == "ended"
