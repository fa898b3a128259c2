"""The process in which one of our own jobs runs."""

import os
import sys
import traceback
from pathlib import Path
from typing import Any

import msgspec

from reconciler.errors import Refused
from reconciler.guards.secrets import redact
from reconciler.guards.text import printable
from reconciler.jobs.receipts import Order, answer_path
from reconciler.jobs.site import Site, resolve
from reconciler.records.exchange import Job, Receipt
from reconciler.spec.plain import restore_settings


def main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    kind: Any = resolve(order.kind)
    job: Job = msgspec.json.decode(order.job, type=kind)
    site = Site(Path(os.fsdecode(order.root)), restore_settings(order.settings))
    try:
        answer = msgspec.json.encode(Receipt(value=site.handle(job)))
    except Exception as error:
        expected = isinstance(error, Refused)
        if not expected:
            print(redact(traceback.format_exc()), file=sys.stderr)
        text = str(error) if expected else f"{type(error).__name__}: {error}"
        answer = msgspec.json.encode(Receipt(error=printable(redact(text))))
    answer_path(site, job.key).write_bytes(answer)
