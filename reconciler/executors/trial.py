"""Checks the target's tip as a task's change would be checked."""

from reconciler import durable
from reconciler.executors.checker import Checker
from reconciler.git.commits import open_repository
from reconciler.model.check_jobs import Checked, CheckSpec, Trial
from reconciler.store.clone_folder import place_clones
from reconciler.workspace.context import Context


def run_trial(context: Context, job: Trial) -> Checked:
    durable.create(context.layout.state / ".gitignore", b"*\n")
    target, name = job.environment.target, job.environment.sandbox.task
    with open_repository(context, target) as repository:
        place_clones(context.layout, repository.top)
        tip = repository.tip(target.branch, target.remote, name)
        if target.remote:
            repository.unpin(name)
        check = CheckSpec(environment=job.environment, commit=tip, stage="verify", commands=job.commands, afresh=True)
        return Checker(context, repository, check, context.layout.clones / job.key, job.key).check()
