"""Checks one commit: `setup` and then some commands, in a checkout that holds nothing else."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from reconciler.checks.handlers.commands import clean_checkout, run_command, start_services
from reconciler.checks.handlers.junit import Results, counts_of, merged
from reconciler.checks.handlers.mentions import Mentions
from reconciler.checks.handlers.paper import Paper, lay_over
from reconciler.checks.handlers.runners import Reports, only_these_files
from reconciler.checks.handlers.setup.running import Setup, note
from reconciler.checks.model.evidence import CheckRun, failure_among
from reconciler.checks.model.jobs import Checked, CheckSpec
from reconciler.config.compiled import Argv
from reconciler.config.guards.globs import first_match
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.files import Unreadable
from reconciler.git.repository import Repository
from reconciler.sandbox.environment import allowed_environment
from reconciler.sandbox.services.session import Session
from reconciler.store.context import Context

_FAILED_TESTS_KEPT = 20
_FAILED_TESTS_NAMED = 3


class CheckerRun(NamedTuple):
    """One run of the commands, with the result of each test. That is too much for a job's answer."""

    found: Checked
    reports: dict[Argv, Results] = {}
    """By command, for those that have left a report."""
    unreported: dict[Argv, str] = {}
    """The commands that should have left one, each with what was wrong with it, if anything was there."""

    @property
    def results(self) -> Results | None:
        return merged(self.reports.values()) if self.reports else None


@dataclass(frozen=True)
class Checker:
    context: Context
    repository: Repository
    spec: CheckSpec
    folder: Path
    log: str
    patience_s: float = float("inf")
    """How long it waits for its turn with the services, where they share this machine's ports."""
    paper: Paper | None = None
    """An examiner's files. They are laid over each checkout after `setup`, so that no copy of its result holds them."""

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
        return self.run().found

    def run(self) -> CheckerRun:
        return self.run_on(self.spec.commit, self.spec.flaky_retries, for_a_batch=self.spec.is_for_a_batch)

    def run_on(self, commit: str, retries: int, *, for_a_batch: bool = False) -> CheckerRun:
        """Run the commands on this commit, as evidence about the spec's. One that ran out of time is not retried."""
        left, earlier = retries, list[CheckRun]()
        while True:
            run = self._run_once(commit, self.spec.commands, for_a_batch=for_a_batch)
            failed = failure_among(run.found.checks)
            if failed is None or failed.exit_code is None or not left:
                return run._replace(found=replace(run.found, checks=(*earlier, *run.found.checks)))
            self.note("The same commit again, in case that was a flake")
            earlier.append(replace(failed, repeated=True))
            left -= 1

    def commands_for(self, files: Sequence[str]) -> list[Argv]:
        """The commands that run only these test files. There are none if no way to do that is known."""
        spec = self.spec
        if spec.tests.select and files:
            return [(*spec.tests.select, *(f"./{file}" if file.startswith("-") else file for file in files))]
        is_test = partial(first_match, spec.test_paths)
        known = [(at, only_these_files(argv, files, is_test)) for at, argv in enumerate(spec.commands) if files]
        runners = [(at, chosen) for at, chosen in known if chosen]
        # The commands before the runner may build what it needs.
        return [*spec.commands[: runners[0][0]], runners[0][1]] if len(runners) == 1 else []

    def run_through(self, commit: str, commands: Sequence[Argv]) -> CheckerRun:
        """Run these commands once, and go on after a failure, since a linter must not keep the tests from running."""
        return self._run_once(commit, commands, goes_on=True)

    def _run_once(
        self, commit: str, commands: Sequence[Argv], *, for_a_batch: bool = False, goes_on: bool = False
    ) -> CheckerRun:
        """A run for a batch stands for several tasks, so nothing is run if the commands may read which it is for."""
        spec, tree, run = self.spec, self.tree, CheckerRun(Checked(), {}, {})
        target = spec.target or spec.commit
        with clean_checkout(self.context, self.repository, spec.environment, commit, target, self.folder):
            if for_a_batch and self._names_its_task(commands):
                return CheckerRun(Checked(names_its_task=True))
            setup = Setup(self.context, spec.environment, self.folder, self.log, is_target=commit == target)
            checks, output = setup.run(afresh=spec.afresh)
            on_a_copy = any(check.reused for check in checks)
            if not failure_among(checks):
                lay_over(self.paper or {}, self.folder)
                ran = list(self._run_commands(commands, run, goes_on=goes_on))
                checks += tuple(replace(check, reused=on_a_copy) for check, _ in ran)
                output = next((printed for _, printed in reversed(ran) if printed), "")
            if on_a_copy and failure_among(checks) and not goes_on:
                setup.doubt_copies()
        return run._replace(found=Checked(checks=tuple(replace(check, tree=tree) for check in checks), output=output))

    def _run_commands(
        self, commands: Sequence[Argv], run: CheckerRun, *, goes_on: bool
    ) -> Iterator[tuple[CheckRun, str]]:
        """They share one start of the services. Only a command that had to be killed takes those with it."""
        environment, log = self.spec.environment, self.context.layout.log(self.log)
        session = Session(self.context, environment.sandbox, self.folder, log, self.patience_s)
        with closing(session):
            for argv in commands:
                if environment.sandbox.services and not session.is_open:
                    failed = start_services(self.context, environment, self.spec.stage, commands, session, self.log)
                    if failed:
                        yield failed
                        return
                check, output = self._run_command(argv, run, session if session.is_open else None)
                yield check, output
                if check.failure and not goes_on:
                    return

    def services_failure(self, commit: str) -> CheckRun | None:
        """Why the services do not start on this commit, if they do not."""
        self.note("The target without the change, to see whether the services start there")
        return failure_among(self.run_through(commit, [("true",)]).found.checks)

    def _run_command(self, argv: Argv, run: CheckerRun, session: Session | None) -> tuple[CheckRun, str]:
        """Run one command, and add its report to the run."""
        spec = self.spec
        reports = Reports(self.folder, argv, spec.tests.reports) if spec.stage == "verify" else None
        check, output = run_command(
            self.context, spec.environment, spec.stage, argv, self.folder, self.log, reports, session
        )
        try:
            results = reports and reports.read()
        except (Unreadable, OSError) as problem:
            self.note(f"Its test report {problem}")
            run.unreported[argv] = str(problem)
            return check, output
        if results is None:
            if reports and reports.are_expected:
                run.unreported[argv] = ""
            return check, output
        run.reports[argv] = results
        failed = [str(result) for result in results.values() if result.status == "failed"]
        check = replace(check, tests=counts_of(results), failed_tests=tuple(failed[:_FAILED_TESTS_KEPT]))
        if check.failure and failed:
            more = f" and {len(failed) - _FAILED_TESTS_NAMED:,} more" if len(failed) > _FAILED_TESTS_NAMED else ""
            check = replace(check, failure=f"{check.failure} (failed: {', '.join(failed[:_FAILED_TESTS_NAMED])}{more})")
        return check, output

    def _names_its_task(self, commands: Sequence[Argv]) -> bool:
        environment = self.spec.environment
        env = allowed_environment(self.context, environment.sandbox.settings.env)
        mentions = Mentions([*environment.setup, *commands, *environment.sandbox.service_commands], env, self.folder)
        # The tasks of a batch have the same `verify` once its placeholders are filled, and the same `setup` before.
        return environment.setup_names_task or mentions.may_read_the_task([".", *mentions.folders])
