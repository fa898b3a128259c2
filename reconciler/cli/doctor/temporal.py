"""Whether Temporal answers, and whether each queue has workers."""

from collections.abc import Iterator

from reconciler.cli.doctor import Diagnosis
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.guards.text import count
from reconciler.integrations.temporal.executor import INSTALL_HINT, is_installed


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    settings = reconciler.context.settings
    named = [*(team.task_queue for team in settings.teams.values()), settings.temporal.verify_queue]
    queues = list(dict.fromkeys(filter(None, named)))
    if not queues:
        return
    if not is_installed():
        yield Diagnosis("temporal", "error", "the Temporal library is not installed", INSTALL_HINT)
        return
    from reconciler.integrations.temporal.pollers import workers_by_queue

    address = settings.temporal.address
    try:
        workers = workers_by_queue(reconciler.context, queues)
    except Refused as refusal:
        fix = "start the server (`temporal server start-dev`), or correct `temporal` in reconciler.yaml"
        yield Diagnosis("temporal", "error", str(refusal), fix)
        return
    yield Diagnosis("temporal", "ok", f"connected to {address}, namespace {settings.temporal.namespace}")
    for queue, names in workers.items():
        if names:
            yield Diagnosis(f"queue {queue}", "ok", f"{count(len(names), 'worker')}: {', '.join(names[:5])}")
        else:
            fix = f"reconcile worker --task-queue {queue} --address {address}"
            yield Diagnosis(f"queue {queue}", "error", "no worker serves this Temporal queue", fix)
