"""Makes what an attempt needs, wherever it will run."""

from reconciler.agents.prompt import build_prompt
from reconciler.errors import Refused
from reconciler.jobs.site import Site
from reconciler.records.effects import Prepare, Prepared
from reconciler.store import durable


def prepare(site: Site, job: Prepare) -> Prepared:
    task = job.task
    if task.work.prompt:
        try:
            prompt = build_prompt(site, task)
        except Refused as refusal:
            return Prepared(refusal=str(refusal))
        durable.replace(site.layout.prompt(task.attempt_key), prompt.encode(), sync=True)
        durable.sync_folder(site.layout.prompts)
    return Prepared()
