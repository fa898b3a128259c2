"""Runs `setup`, `verify` and the health probe, each in a checkout that holds nothing else."""

from pathlib import Path

from reconciler.errors import Refused
from reconciler.executors.check_commands import Stage, clean_checkout, run_command
from reconciler.git.commits import open_repository
from reconciler.git.repository import Repository
from reconciler.model.change import candidate_sha, delivered_sha
from reconciler.model.change_jobs import Checked, Probe, Verify
from reconciler.model.evidence import CheckRun
from reconciler.model.task import TaskView, change_of, terms_of
from reconciler.spec.compiled import Argv
from reconciler.spec.values import replace
from reconciler.workspace.context import Context


class CheckFailed(Exception):
    """The message names the command and how it ended."""


def run_setup(context: Context, task: TaskView, folder: Path, log: str) -> None:
    """In the agent's own clone. Raises CheckFailed."""
    for command in terms_of(task).setup:
        if failure := run_command(context, task, "setup", task.filled(command), folder, log)[0].failure:
            raise CheckFailed(failure)


def check_commit(
    context: Context, repository: Repository, task: TaskView, stage: Stage, commit: str, folder: Path, log: str
) -> Checked:
    """Check a commit out into `folder`, run `setup` and the stage's commands there, and remove it."""
    terms, comparison, checks = terms_of(task), change_of(task).comparison, list[CheckRun]()
    # The evidence goes under the name that the guard knows the tree by. In a record of format 1, that is a commit's.
    if comparison is None or repository.tree_of(tree := comparison.tree) != repository.tree_of(commit):
        raise Refused(f"{commit[:12]} is not what the scope guard has seen")
    own = task.verify_commands if stage == "verify" else [task.filled(terms.health_probe or ())]
    commands: list[tuple[Stage, Argv]] = [("setup", task.filled(command)) for command in terms.setup]
    commands.extend((stage, command) for command in own)
    with clean_checkout(context, repository, task, commit, folder):
        for name, argv in commands:
            check, output = run_command(context, task, name, argv, folder, log)
            checks.append(replace(check, tree=tree))
            if check.failure:
                return Checked(checks=tuple(checks), output=output)
    return Checked(checks=tuple(checks))


def _check_here(context: Context, job: Verify | Probe, stage: Stage, commit: str) -> Checked:
    with open_repository(context, job.task) as repository:
        folder = context.layout.clones / f"{job.task.id}@verify"
        return check_commit(context, repository, job.task, stage, commit, folder, job.key)


def verify(context: Context, job: Verify) -> Checked:
    return _check_here(context, job, "verify", candidate_sha(change_of(job.task)))


def probe(context: Context, job: Probe) -> Checked:
    return _check_here(context, job, "health_probe", delivered_sha(change_of(job.task)))
