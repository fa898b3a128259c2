"""Checks the target's tip as a task's change would be checked."""

from reconciler import durable
from reconciler.executors.checker import Checker
from reconciler.git.commits import open_repository, tip_for
from reconciler.model.change_jobs import Checked, CheckSpec, Trial
from reconciler.store.clone_folder import place_clones
from reconciler.workspace.context import Context


def run_trial(context: Context, job: Trial) -> Checked:
    durable.create(context.layout.state / ".gitignore", b"*\n")
    with open_repository(context, job.task) as repository:
        place_clones(context.layout, repository.top)
        tip = tip_for(repository, job.task)
        if job.task.terms and job.task.terms.target.remote:
            repository.unpin(job.task.id)
        folder = context.layout.clones / job.key
        check = CheckSpec(commit=tip, stage="verify", commands=job.task.verify_commands, afresh=True)
        return Checker(context, repository, job.task, check, folder, job.key).check()
