"""Makes what an attempt needs, wherever it will run."""

from functools import partial

from msgspec.structs import replace

from reconciler import durable
from reconciler.agents import sandbox
from reconciler.agents.prompt import build_prompt
from reconciler.errors import Refused
from reconciler.executors.checks import CommandFailed, run_setup
from reconciler.git.command import GitFailed
from reconciler.git.prepare import begin
from reconciler.git.views import review_material
from reconciler.model.attempt import Failure
from reconciler.model.task_effects import Prepare, Prepared
from reconciler.workspace.capabilities import write_capabilities
from reconciler.workspace.context import Context


def prepare(context: Context, job: Prepare) -> Prepared:
    task = job.task
    try:
        prompt = build_prompt(context, task) if task.spec.prompt_digest else None
        if task.spec.scope:
            if task.attempts[-1].executor == "local":
                sandbox.is_on(context.settings.teams[task.team].sandbox)
            write_capabilities(context, task)
            # A person's `git add -A`, `git stash -u` or `git clean` must not take the ledger and the clones.
            durable.create(context.layout.state / ".gitignore", b"*\n")
            setup = partial(run_setup, context, task, context.layout.clones / task.id, context.layout.log(job.key))
            task = replace(task, patch=begin(context, task, setup if context.settings.repository.setup else None))
        if prompt and task.parent:
            prompt += review_material(context, task)
    except CommandFailed as failed:
        return Prepared(failure=Failure(cause="setup", detail=str(failed)))
    except GitFailed as failed:
        return Prepared(failure=Failure(cause="preparation", detail=str(failed)))
    except Refused as refusal:
        return Prepared(refusal=str(refusal))
    if prompt:
        durable.replace(context.layout.prompt(task.attempt_key), prompt.encode(), sync=True)
        durable.sync_folder(context.layout.prompts)
    return Prepared(patch=task.patch)
