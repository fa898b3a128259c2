"""Checks one commit: `setup` and then some commands, in a checkout that holds nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from reconciler.checks.handlers.commands import clean_checkout, run_command
from reconciler.checks.handlers.mentions import Mentions
from reconciler.checks.handlers.setup.running import Setup, note
from reconciler.checks.model.evidence import CheckRun, failure_among
from reconciler.checks.model.jobs import Checked, CheckSpec
from reconciler.config.compiled import Argv
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.git.repository import Repository
from reconciler.sandbox.environment import allowed_environment
from reconciler.store.context import Context


@dataclass(frozen=True)
class Checker:
    context: Context
    repository: Repository
    spec: CheckSpec
    folder: Path
    log: str

    def note(self, text: str) -> None:
        """Tells the log's reader what the next commands are for."""
        note(self.context, self.log, text)

    @cached_property
    def tree(self) -> str:
        """The tree that the runs are evidence for, under the name that the scope guard knows it by."""
        own, seen = self.repository.tree_of(self.spec.commit), self.spec.tree
        if seen and self.repository.tree_of(seen) != own:
            raise Refused(f"{self.spec.commit[:12]} is not what the scope guard has seen")
        return seen or own

    def check(self) -> Checked:
        return self.check_for_it(self.spec.commit, self.spec.flaky_retries, for_a_batch=self.spec.is_for_a_batch)

    def check_for_it(self, commit: str, retries: int, *, for_a_batch: bool = False) -> Checked:
        """Run the commands on this commit, as evidence about the spec's. One that ran out of time is not retried."""
        tree, left = self.tree, retries
        earlier: list[CheckRun] = []
        while True:
            found = self._check_once(commit, tree, for_a_batch=for_a_batch)
            failed = failure_among(found.checks)
            if failed is None or failed.exit_code is None or not left:
                return replace(found, checks=(*earlier, *found.checks))
            self.note("The same commit again, in case that was a flake")
            earlier.append(replace(failed, repeated=True))
            left -= 1

    def _check_once(self, commit: str, tree: str, *, for_a_batch: bool) -> Checked:
        """A run for a batch stands for several tasks, so nothing is run if the commands may read which it is for."""
        stage, commands, target = self.spec.stage, self.spec.commands, self.spec.target or self.spec.commit
        with clean_checkout(self.context, self.repository, self.spec.environment, commit, target, self.folder):
            if for_a_batch and self._names_its_task(commands):
                return Checked(names_its_task=True)
            setup = Setup(self.context, self.spec.environment, self.folder, self.log)
            checks, output = setup.run(afresh=self.spec.afresh)
            on_a_copy = any(check.reused for check in checks)
            for argv in commands:
                if not failure_among(checks):
                    check, output = run_command(self.context, self.spec.environment, stage, argv, self.folder, self.log)
                    checks += (replace(check, reused=on_a_copy),)
            if on_a_copy and failure_among(checks):
                setup.doubt_copies()
        return Checked(checks=tuple(replace(check, tree=tree) for check in checks), output=output)

    def _names_its_task(self, commands: Sequence[Argv]) -> bool:
        environment = self.spec.environment
        env = allowed_environment(self.context, environment.sandbox.settings.env)
        mentions = Mentions([*environment.setup, *commands], env, self.folder)
        # The tasks of a batch have the same `verify` once its placeholders are filled, and the same `setup` before.
        return environment.setup_names_task or mentions.may_read_the_task([".", *mentions.folders])
