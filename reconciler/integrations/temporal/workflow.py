"""The one workflow: run the order as one activity, once."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

NAME = "reconciler-attempt"
ONCE = RetryPolicy(maximum_attempts=1)
"""Whether to try again is the reconciler's decision."""
_LONGEST_S = 10 * 365 * 86400


@workflow.defn(name=NAME, sandboxed=False)
class AttemptWorkflow:
    @workflow.run
    async def run(self, order: dict[str, Any]) -> None:
        # The relay reads the activity's result from the history, which works even when no worker is left to run this.
        await workflow.execute_activity(
            NAME,
            order,
            start_to_close_timeout=timedelta(seconds=min(order["longest_s"], _LONGEST_S)),
            heartbeat_timeout=timedelta(seconds=min(order["lost_after_s"], _LONGEST_S)),
            retry_policy=ONCE,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
