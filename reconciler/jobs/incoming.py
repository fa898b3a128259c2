"""A `.done` or a result that somebody else writes for one of our tasks is a claim, and never our marker."""

import os

from reconciler.jobs.site import Site
from reconciler.records.task import Task
from reconciler.store import durable


def take_claims(site: Site, task: Task, *, everything: bool = False) -> None:
    """Move the task's claims out of the events folder, bound to its current attempt."""
    for suffix in (".result.json", ".done") if everything else ():
        path = site.layout.events / f"{task.id}{suffix}"
        if os.path.lexists(path):
            durable.move_aside(path, site.layout.incoming, task.attempt_key + suffix)
