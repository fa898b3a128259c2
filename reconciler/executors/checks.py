"""Runs `setup`, `verify` and the health probe, each in a checkout that holds nothing else."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from reconciler.agents.environment import allowed_environment, without_our_secrets
from reconciler.agents.sandbox import sandboxed
from reconciler.files import read_tail
from reconciler.git.clone import check_out, remove_folder
from reconciler.git.repository import Repository
from reconciler.guards.secrets import redact
from reconciler.guards.text import duration, one_line, printable
from reconciler.model.attempt import Failure
from reconciler.model.change_jobs import Probe, Progress, Verify, patch_of
from reconciler.model.task import Task
from reconciler.model.task_effects import Check
from reconciler.process.launcher import Launch
from reconciler.spec.placeholders import fill
from reconciler.workspace.context import Context

_OUTPUT_BYTES_MAX = 16 * 1024


class CommandFailed(Exception):
    """The message names the command and how it ended."""

    def __init__(self, argv: Sequence[str], ending: str, output: str = "") -> None:
        self.output = printable(redact(output)).strip()
        self.headline = f"`{one_line(redact(shlex.join(argv)))}` {ending}"
        last_line = one_line(self.output.rpartition("\n")[2])
        super().__init__(f"{self.headline}: {last_line}" if last_line else self.headline)


def run_commands(
    context: Context, task: Task, commands: Iterable[Sequence[str]], folder: Path, log: Path, *, trusted: bool = False
) -> None:
    """Raises CommandFailed at the first that fails. Unless trusted, they get no more than the task's agent does."""
    env = (
        without_our_secrets(context) if trusted else allowed_environment(context, context.settings.teams[task.team].env)
    )
    env |= {"RECONCILE_TASK": task.id, "RECONCILE_ATTEMPT": str(task.attempt)}
    for argv in commands:
        confined = argv if trusted else sandboxed(context, task.team, argv, folder, env)
        with open(log, "ab", buffering=0) as output:
            output.write(os.fsencode(f"$ {redact(shlex.join(argv))}\n"))
            start, limit_s = output.tell(), task.spec.timeout_s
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
                ending = code and f"exited {code}"
            except subprocess.TimeoutExpired:
                ending = f"was stopped after {duration(limit_s)}"
            except OSError as error:
                ending = f"could not be started: {error.strerror}"
        if ending:
            raise CommandFailed(
                argv, ending, read_tail(log, max(0, min(_OUTPUT_BYTES_MAX, log.stat().st_size - start)))
            )


def run_setup(context: Context, task: Task, folder: Path, log: Path) -> None:
    """Raises CommandFailed."""
    values = task.values | {"task.id": task.id}
    commands = ([fill(word, values) for word in command] for command in context.settings.repository.setup)
    run_commands(context, task, commands, folder, log)


def check_commit(
    context: Context,
    repository: Repository,
    task: Task,
    folder: Path,
    commit: str,
    commands: Iterable[Sequence[str]],
    log: Path,
    *,
    trusted: bool = False,
) -> CommandFailed | None:
    """Check a commit out into `folder`, run `setup` and the commands there, and remove it."""
    try:
        check_out(repository, folder, commit, context.settings.repository.branch, {})
        run_setup(context, task, folder, log)
        run_commands(context, task, commands, folder, log, trusted=trusted)
    except CommandFailed as failed:
        return failed
    finally:
        remove_folder(folder)
    return None


def verify_commit(
    context: Context, repository: Repository, task: Task, folder: Path, commands: Sequence[Sequence[str]], log: Path
) -> Progress:
    """The verdict on the task's candidate, wherever it is reached."""
    patch = patch_of(task)
    failed = check_commit(context, repository, task, folder, patch.candidate or "", commands, log)
    if failed is None:
        passed = (f"verify `{one_line(redact(shlex.join(argv)), 80)}`" for argv in commands)
        return Progress(patch=replace(patch, checks=(*patch.checks, *passed)))
    feedback = (
        "Verification failed in a clean checkout of your change, merged onto the target branch. Your earlier work is "
        f"in place. {failed.headline}. The end of its output:\n\n{failed.output}"
    )
    return Progress(patch=patch, failure=Failure(cause="verification", detail=str(failed)), feedback=feedback)


def _checkout_of(context: Context, task: Task) -> Path:
    return context.layout.clones / f"{task.id}@verify"


def verify(context: Context, job: Verify) -> Progress:
    if context.settings.temporal.verify_queue:
        from reconciler.integrations.temporal.verification import verify_on_worker

        return verify_on_worker(context, job)
    with Repository(context.layout.repository) as repository:
        folder, log = _checkout_of(context, job.task), context.layout.log(job.key)
        return verify_commit(context, repository, job.task, folder, job.commands, log)


def probe(context: Context, job: Probe) -> Progress:
    task, patch, command = job.task, patch_of(job.task), context.settings.repository.health_probe
    with Repository(context.layout.repository) as repository:
        folder, log, commands = _checkout_of(context, task), context.layout.log(job.key), [command] if command else []
        failed = check_commit(context, repository, task, folder, patch.commit or "", commands, log, trusted=True)
    if failed:
        return Progress(patch=replace(patch, unhealthy=f"the health probe {failed}"))
    return Progress(patch=replace(patch, checks=(*patch.checks, "health probe")))


def launch_of(context: Context, job: Check) -> Launch:
    return Launch(
        argv=list(job.argv),
        cwd=str(context.layout.root),
        env=without_our_secrets(context),
        timeout_s=job.timeout_s,
        stdout=str(context.layout.log(job.key)),
    )
