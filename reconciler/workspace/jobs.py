"""Runs our own slow effects as jobs, and reads their answers."""

from pathlib import Path

import msgspec

from reconciler.files import read_tail
from reconciler.guards.secrets import redact
from reconciler.guards.text import one_line
from reconciler.model.effects import Job, Receipt
from reconciler.model.queries import ReceiptOf
from reconciler.model.task_effects import Check, EndJob
from reconciler.process import claims
from reconciler.process.launcher import Launch
from reconciler.spec.settings import dump_settings
from reconciler.workspace.context import Site

_ANSWER_BYTES_MAX = 32 * 1024 * 1024
_KILLED = (-9, -15)
"""From outside. After any other signal, such as a crash's, running it again would end in the same way."""


class Order(msgspec.Struct):
    """What a job's process is told."""

    root: bytes
    settings: str
    kind: str
    job: msgspec.Raw


def answer_path(site: Site, key: str) -> Path:
    return site.layout.logs / f"{key}.answer"


def advance_job(site: Site, job: Job) -> str:
    """Start the job if nobody has, or clear up after it if it died. Returns the phase that it was in.

    Unlike other effects, the same job may be ordered from outside the writer lock.
    """
    path = site.job(job.key)
    phase = claims.probe(path).phase
    if phase == "lost":
        claims.kill(path)
    elif phase == "absent" and site.launcher.wanted(path):
        site.launcher.launch(path, site.handle(job) if isinstance(job, Check) else _own_launch(site, job))
    return phase


def _own_launch(site: Site, job: Job) -> Launch:
    kind = f"{type(job).__module__.removeprefix('reconciler.')}:{type(job).__name__}"
    order = Order(bytes(site.layout.root), dump_settings(site.settings), kind, msgspec.Raw(msgspec.json.encode(job)))
    return Launch(
        argv=[],
        order=msgspec.json.encode(order),
        cwd=str(site.layout.root),
        env=site.environment,
        timeout_s=job.timeout_s,
        stdout=str(site.layout.log(job.key)),
        result=str(answer_path(site, job.key)),
        result_bytes_max=_ANSWER_BYTES_MAX,
    )


def receipt_of(site: Site, question: ReceiptOf) -> Receipt | None:
    if receipt := site.receipts.get(question.key):
        return receipt
    ending = claims.probe(site.job(question.key)).ending
    if ending is None:
        return None
    if ending.code == 0 and (ending.result_bytes or not ending.limit):
        return msgspec.json.decode(ending.result_bytes, type=Receipt) if ending.result_bytes else Receipt()
    if ending.limit in ("timeout", "log"):
        return Receipt(error="took too long" if ending.limit == "timeout" else "printed too much")
    if ending.lost or ending.limit or (ending.code or 0) in _KILLED:
        return Receipt(error="was interrupted", lost=True)
    last_line = one_line(redact(read_tail(site.layout.log(question.key), 1000)).strip().rpartition("\n")[2], 300)
    return Receipt(error=ending.error or f"exited {ending.code}" + (f": {last_line}" if last_line else ""))


def end_job(site: Site, effect: EndJob) -> bool:
    claims.kill(site.job(effect.job))
    return claims.probe(site.job(effect.job)).phase == "ended"
