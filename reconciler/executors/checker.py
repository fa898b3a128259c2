"""Checks one commit: `setup` and then some commands, in a checkout that holds nothing else."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reconciler.executors.check_commands import Stage, clean_checkout, run_command
from reconciler.git.repository import Repository
from reconciler.model.change_jobs import Checked
from reconciler.model.evidence import CheckRun, failure_among
from reconciler.model.task import TaskView, terms_of
from reconciler.spec.compiled import Argv
from reconciler.spec.values import replace
from reconciler.workspace.context import Context


@dataclass(frozen=True)
class Checker:
    context: Context
    repository: Repository
    task: TaskView
    folder: Path
    log: str
    tree: str
    """The tree that the runs are evidence for."""

    def note(self, text: str) -> None:
        """Tells the log's reader what the next commands are for."""
        with open(self.context.layout.log(self.log), "ab") as log:
            log.write(os.fsencode(f"# {text}\n"))

    def check(self, commit: str, stage: Stage, commands: Sequence[Argv], retries: int | None = None) -> Checked:
        """A failure is tried again, `flaky_retries` times by default. A command that ran out of time is not."""
        left = self.context.settings.repository.queue.flaky_retries if retries is None else retries
        earlier: list[CheckRun] = []
        while True:
            found = self._check_once(commit, stage, commands)
            failed = failure_among(found.checks)
            if failed is None or failed.exit_code is None or not left:
                return replace(found, checks=(*earlier, *found.checks))
            self.note("The same commit again, in case that was a flake")
            earlier.append(replace(failed, repeated=True))
            left -= 1

    def _check_once(self, commit: str, stage: Stage, commands: Sequence[Argv]) -> Checked:
        task, checks = self.task, list[CheckRun]()
        steps: list[tuple[Stage, Argv]] = [("setup", task.filled(command)) for command in terms_of(task).setup]
        steps.extend((stage, command) for command in commands)
        with clean_checkout(self.context, self.repository, task, commit, self.folder):
            for name, argv in steps:
                check, output = run_command(self.context, task, name, argv, self.folder, self.log)
                checks.append(replace(check, tree=self.tree))
                if check.failure:
                    return Checked(checks=tuple(checks), output=output)
        return Checked(checks=tuple(checks))
