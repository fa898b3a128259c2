"""The PreToolUse hook's rules for a session that we did not start, such as an outside worker's."""

from typing import Any

from reconciler.agents.tool_rules import tool_rules
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.store.layout import find_owning_root
from reconciler.tasks.controllers.lookup import find_view


def rules_from_ledger(directory: str, task_id: str) -> dict[str, Any] | None:
    """None for a task that has no scope."""
    with Reconciler(find_owning_root(directory)) as reconciler:
        task, layout = find_view(reconciler.look(), task_id), reconciler.context.layout
        if task is None or task.final:
            raise Refused(f"{layout.root} has no task {task_id} at work; name its workspace with -C")
        if task.spec.scope is None:
            return None
        scratch = (layout.result(task.attempt_key).parent, layout.events / f"{task.id}.result.json")
        return tool_rules(task.spec.scope, layout.workdir(task), scratch, sandboxed=False)
