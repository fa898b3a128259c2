"""A planner's plan, as `show` and the dashboard give it."""

from typing import Any

from reconciler.config.guards.secrets import redact
from reconciler.errors import Refused
from reconciler.pipelines.model.plan import teams_of
from reconciler.store.blobs import load_blob
from reconciler.store.layout import Layout
from reconciler.tasks.model.view import TaskView


def plan_json(layout: Layout, task: TaskView) -> list[dict[str, Any]]:
    """Stage by stage, with each task's whole text: that is what a person approves."""
    stages = task.plan.stages if task.plan else {}
    return [
        {
            "id": f"{task.id}.{rule.id}",
            "name": rule.id,
            "title": rule.spec.title,
            "stage": stages[rule.id],
            "depends_on": rule.needs,
            "priority": rule.spec.priority,
            "teams": teams_of(rule),
            "allowed_resources": rule.spec.scope,
            "verify": rule.spec.verify,
            "token_budget": rule.spec.token_estimate,
            "text": _text(layout, rule.spec.prompt_digest or ""),
        }
        for rule in sorted(task.plan.tasks if task.plan else (), key=lambda rule: stages[rule.id])
    ]


def _text(layout: Layout, digest: str) -> str:
    try:
        return redact(load_blob(layout, digest))
    except Refused as missing:
        return f"({missing})"
