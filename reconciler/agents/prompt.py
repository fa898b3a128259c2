"""Builds what an agent is told."""

from reconciler.jobs.site import Site
from reconciler.records.task import Task
from reconciler.spec.placeholders import fill
from reconciler.store.texts import load_text


def build_prompt(site: Site, task: Task) -> str:
    """The prompt of the task's current attempt. Raises Refused if a guard objects."""
    parts = [fill(load_text(site.layout, task.work.prompt or ""), task.values)]
    if task.feedback:
        parts.append(f"## About the previous attempt\n\n{load_text(site.layout, task.feedback)}")
    return "\n\n".join(parts) + "\n"
