"""Asks Temporal who serves a queue."""

import asyncio
import time
from collections.abc import Sequence
from datetime import timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

from reconciler.errors import Refused
from reconciler.integrations.temporal.connection import TROUBLES, connect, describe_trouble
from reconciler.store.context import Context

_POLLED_WITHIN_S = 75  # A worker asks for work at least once a minute; Temporal remembers it for five.


def workers_by_queue(context: Context, queues: Sequence[str]) -> dict[str, list[str]]:
    try:
        return asyncio.run(_ask(context, queues))
    except TROUBLES as error:
        raise Refused(describe_trouble(context, error)) from None


async def _ask(context: Context, queues: Sequence[str]) -> dict[str, list[str]]:
    client = await connect(context)
    workers: dict[str, list[str]] = {}
    for queue in queues:
        # A worker whose slots are all taken asks for no activities, but still for workflow tasks.
        request = DescribeTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        described = await client.workflow_service.describe_task_queue(request, timeout=timedelta(seconds=10))
        since = time.time() - _POLLED_WITHIN_S
        workers[queue] = sorted(each.identity for each in described.pollers if each.last_access_time.seconds > since)
    return workers
