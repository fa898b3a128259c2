"""Runs `setup`, `verify` and the health probe, each in a checkout that holds nothing else."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Literal

from reconciler.agents.environment import allowed_environment
from reconciler.agents.sandbox import sandboxed
from reconciler.errors import Refused
from reconciler.files import read_tail
from reconciler.git.commits import open_repository
from reconciler.git.fresh_clone import check_out, remove_checkout
from reconciler.git.repository import Repository
from reconciler.guards.secrets import redact
from reconciler.guards.text import duration, one_line, printable
from reconciler.model.change import candidate_sha, delivered_sha
from reconciler.model.change_jobs import Checked, Probe, Verify
from reconciler.model.evidence import CheckRun
from reconciler.model.task import TaskView, change_of, terms_of
from reconciler.spec.compiled import Argv
from reconciler.spec.values import replace
from reconciler.workspace.context import Context, without_our_secrets

_OUTPUT_BYTES_MAX = 16 * 1024

Stage = Literal["setup", "verify", "health_probe"]


class CheckFailed(Exception):
    """The message names the command and how it ended."""


def _run(context: Context, task: TaskView, stage: Stage, argv: Argv, folder: Path, log: str) -> tuple[CheckRun, str]:
    """Gives the end of a failed command's output too. Only the probe gets more than the task's agent does."""
    trusted, limit_s, path = stage == "health_probe", task.spec.timeout_s, context.layout.log(log)
    env = without_our_secrets(context) if trusted else allowed_environment(context, task.last_attempt.settings.env)
    env |= {"RECONCILE_TASK": task.id, "RECONCILE_ATTEMPT": str(task.attempt)}
    confined, shown = argv if trusted else sandboxed(context, task, argv, folder, env), redact(shlex.join(argv))
    with open(path, "ab", buffering=0) as output:
        output.write(os.fsencode(f"$ {shown}\n"))
        start, code = output.tell(), None
        try:
            code = subprocess.call(
                confined,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=limit_s,
                start_new_session=True,  # A script's `trap 'kill 0' EXIT` must not end this job.
            )
            ending = f"exited {code}"
        except subprocess.TimeoutExpired:
            ending = f"was stopped after {duration(limit_s)}"
        except OSError as error:
            ending = f"could not be started: {error.strerror}"
    check = CheckRun(stage=stage, tree="", command=one_line(shown), exit_code=code, log=log)
    if code == 0:
        return check, ""
    tail = printable(redact(read_tail(path, max(0, min(_OUTPUT_BYTES_MAX, path.stat().st_size - start))))).strip()
    failure = ": ".join(filter(None, (f"`{check.command}` {ending}", one_line(tail.rpartition("\n")[2]))))
    return replace(check, failure=failure), tail


def run_setup(context: Context, task: TaskView, folder: Path, log: str) -> None:
    """In the agent's own clone. Raises CheckFailed."""
    for command in terms_of(task).setup:
        if failure := _run(context, task, "setup", task.filled(command), folder, log)[0].failure:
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
    try:
        check_out(repository, folder, commit, terms.target.branch, {})
        for name, argv in commands:
            check, output = _run(context, task, name, argv, folder, log)
            checks.append(replace(check, tree=tree))
            if check.failure:
                return Checked(checks=tuple(checks), output=output)
    finally:
        remove_checkout(folder)
    return Checked(checks=tuple(checks))


def _check_here(context: Context, job: Verify | Probe, stage: Stage, commit: str) -> Checked:
    with open_repository(context, job.task) as repository:
        folder = context.layout.clones / f"{job.task.id}@verify"
        return check_commit(context, repository, job.task, stage, commit, folder, job.key)


def verify(context: Context, job: Verify) -> Checked:
    return _check_here(context, job, "verify", candidate_sha(change_of(job.task)))


def probe(context: Context, job: Probe) -> Checked:
    return _check_here(context, job, "health_probe", delivered_sha(change_of(job.task)))
