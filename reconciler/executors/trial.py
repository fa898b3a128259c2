"""Checks the target's tip as a task's change would be checked."""

from reconciler import durable
from reconciler.executors.checker import Checker
from reconciler.git.commits import open_repository, tip_for
from reconciler.model.change_jobs import Checked, Trial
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
        checker = Checker(context, repository, job.task, folder, job.key, repository.tree_of(tip), afresh=True)
        return checker.check(tip, "verify", job.task.verify_commands, retries=0)
