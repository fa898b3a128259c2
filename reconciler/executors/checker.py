"""Checks one commit: `setup` and then some commands, in a checkout that holds nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reconciler.agents.environment import allowed_environment
from reconciler.executors.check_commands import Stage, clean_checkout, run_command
from reconciler.executors.mentions import Mentions
from reconciler.executors.setup.running import Setup, note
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
    afresh: bool = False
    """`setup` really runs, since whether it passes is part of the question."""
    for_a_batch: bool = False
    """The run stands for several tasks, so nothing is run if the commands may read which task it is for."""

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
        with clean_checkout(self.context, self.repository, self.task, commit, self.folder):
            if self.for_a_batch and self._names_its_task(commands):
                return Checked(names_its_task=True)
            setup = Setup(self.context, self.task, self.folder, self.log)
            checks, output = setup.run(afresh=self.afresh)
            on_a_copy = any(check.reused for check in checks)
            for argv in commands:
                if not failure_among(checks):
                    check, output = run_command(self.context, self.task, stage, argv, self.folder, self.log)
                    checks += (replace(check, reused=on_a_copy),)
            if on_a_copy and failure_among(checks):
                setup.doubt_copies()
        return Checked(checks=tuple(replace(check, tree=self.tree) for check in checks), output=output)

    def _names_its_task(self, commands: Sequence[Argv]) -> bool:
        setup = terms_of(self.task).setup
        env = allowed_environment(self.context, self.task.last_attempt.settings.env)
        mentions = Mentions([*setup, *commands], env, self.folder)
        # The tasks of a batch have the same `verify` once its placeholders are filled, and the same `setup` before.
        has_placeholders = any(self.task.filled(command) != command for command in setup)
        return has_placeholders or mentions.may_read_the_task([".", *mentions.folders])
