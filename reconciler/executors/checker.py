"""Checks one commit: `setup` and then some commands, in a checkout that holds nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reconciler.executors.check_commands import Stage, clean_checkout, run_command
from reconciler.executors.setup.copies import Copy
from reconciler.executors.setup.running import Setup, give_up_on, note
from reconciler.git.repository import Repository
from reconciler.model.change_jobs import Checked
from reconciler.model.evidence import CheckRun, failure_among
from reconciler.model.task import TaskView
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
    afresh: bool = False
    """`setup` really runs, since whether it passes is part of the question."""

    def note(self, text: str) -> None:
        """Tells the log's reader what the next commands are for."""
        note(self.context, self.log, text)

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
        """A copy of what `setup` has left is trusted with a failure only once a check has passed on it."""
        found, copy = self._set_up_and_run(commit, stage, commands, afresh=self.afresh)
        failed = failure_among(found.checks)
        if copy and not failed:
            copy.note_proven()
        if not (copy and failed and failed.exit_code is not None) or copy.is_proven:
            return found
        self.note("The same commit again, in case the copy lacks something that setup does")
        found, _ = self._set_up_and_run(commit, stage, commands, afresh=True)
        if failure_among(found.checks):
            return found
        give_up_on(copy)
        return replace(found, checks=(replace(failed, repeated=True, reused=True), *found.checks))

    def _set_up_and_run(
        self, commit: str, stage: Stage, commands: Sequence[Argv], *, afresh: bool
    ) -> tuple[Checked, Copy | None]:
        with clean_checkout(self.context, self.repository, self.task, commit, self.folder):
            checks, output, copy = Setup(self.context, self.task, self.folder, self.log).run(afresh=afresh)
            for argv in commands:
                if not failure_among(checks):
                    check, output = run_command(self.context, self.task, stage, argv, self.folder, self.log)
                    checks += (check,)
        return Checked(checks=tuple(replace(check, tree=self.tree) for check in checks), output=output), copy
