"""Sets a checkout up: from a copy where one fits, and otherwise by running `setup` and keeping what it leaves.

A copy belongs to a recipe, which is the commands with their sandbox and variables, and fits a checkout with the same
inputs. No copy holds what `setup` does outside the checkout, and a check that fails is not repeated to find that out.
So a check gets a copy only where `setup_inputs` vouches for it.
"""

import contextlib
import os
import shlex
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from reconciler import durable
from reconciler.checks.handlers.commands import run_command
from reconciler.checks.handlers.leaks import installed_elsewhere
from reconciler.checks.handlers.mentions import Mentions
from reconciler.checks.handlers.setup import copies
from reconciler.checks.handlers.setup.copies import Places
from reconciler.checks.handlers.setup.inputs import Checkout, Inputs, NotReusable
from reconciler.checks.model.evidence import CheckRun, failure_among
from reconciler.checks.model.jobs import CheckEnvironment
from reconciler.config.compiled import digest
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.config.repositories import about
from reconciler.config.values import replace
from reconciler.git.clone import kilobytes_in
from reconciler.process.linux import Leftovers
from reconciler.sandbox.bubblewrap import is_on
from reconciler.sandbox.caches import private_folder
from reconciler.sandbox.environment import allowed_environment
from reconciler.store.context import Context

_FIRST_RUN_PATIENCE_S = 300
_WINDING_DOWN_S = 2  # A sandbox's own processes outlive its command for a moment.


class SetUp(NamedTuple):
    checks: tuple[CheckRun, ...] = ()
    output: str = ""
    """The end of what a failed command printed."""


class Setup:
    def __init__(
        self,
        context: Context,
        environment: CheckEnvironment,
        folder: Path,
        log: str,
        *,
        is_target: bool,
        for_agent: bool = False,
    ) -> None:
        """`is_target` says that the folder holds the target alone, and none of an agent's work."""
        self._context, self._environment, self._folder, self._log = context, environment, folder, log
        self._is_target, self._for_agent = is_target, for_agent
        self._commands = list(environment.setup)
        self._team = environment.sandbox.settings
        self._env = allowed_environment(context, self._team.env)
        shares_home = for_agent and self._team.sandbox == "strict"
        home = (
            context.layout.agent_home(environment.sandbox.task)
            if shares_home
            else private_folder(folder.resolve()) / "home"
        )
        self._places = Places(folder.resolve(), home)

    @property
    def _recipe(self) -> Path:
        team = self._team
        walls = is_on(team.sandbox), team.sandbox == "strict", team.writable, team.readable, team.hosts, team.ports
        recipe = self._environment.target, self._commands, walls, sorted(self._env.items())
        return self._context.layout.setups / digest(repr(recipe))[:16]

    @property
    def _doubt(self) -> Path:
        return self._recipe / f"failed-{digest(self._environment.sandbox.task)[:16]}"

    @property
    def _size(self) -> Path:
        """The megabytes of the target's checkout, when it was last set up."""
        return self._recipe / "size"

    def doubt_copies(self) -> None:
        """Call it when a check has failed on a copy. The task's later checks then get `setup` itself."""
        durable.replace(self._doubt, b"")

    def run(self, *, afresh: bool = False) -> SetUp:
        """With `afresh`, the commands really run."""
        home, environment = self._places.home, self._environment
        agent_was_here = home.is_dir() and os.listdir(home)
        is_reused = about(self._context.settings, environment.target.name).repository.reuse_setup
        if not (self._commands and is_reused) or agent_was_here:
            return self._run_commands()
        try:
            checkout, mentions = Checkout(self._places.files), Mentions(self._commands, self._env, self._folder)
            inputs = checkout.inputs(
                environment.setup_inputs, environment.include_ignored, mentions, environment.sandbox.variables
            )
        except (OSError, RecursionError) as error:
            return self._run_without_keeping(error)
        if inputs.why_not:
            note(self._context, self._log, f"Every file counts as an input of setup here: {inputs.why_not}")
        afresh = afresh or not (self._for_agent or (inputs.are_named and not self._doubt.exists()))
        with _first_alone(recipe := self._recipe):
            if not afresh and (reused := self._reuse(checkout, inputs)):
                return reused
            if afresh or not (self._for_agent and any(recipe.glob("[!.]*/manifest"))):
                return self._run_and_keep(checkout, inputs)
            with _renewing(recipe):
                return self._reuse(checkout, inputs) or self._run_and_keep(checkout, inputs)

    def _reuse(self, checkout: Checkout, inputs: Inputs) -> SetUp | None:
        if not copies.lay_out(self._recipe, self._places, checkout, inputs.digest):
            return None
        commands = [one_line(redact(shlex.join(command))) for command in self._commands]
        note(self._context, self._log, f"Copied from an earlier run, whose inputs were the same: {'; '.join(commands)}")
        run = (CheckRun(stage="setup", tree="", command=c, exit_code=0, log=self._log, reused=True) for c in commands)
        return SetUp(tuple(run))

    def _run_commands(self) -> SetUp:
        checks, environment = list[CheckRun](), self._with_room_for_the_project()
        for command in self._commands:
            check, output = run_command(self._context, environment, "setup", command, self._folder, self._log)
            checks.append(check)
            if check.failure:
                return SetUp(tuple(checks), output)
        if checks and self._is_target and self._team.resources and self._team.resources.disk_mb:
            kilobytes = kilobytes_in((*self._places, self._places.caches))
            durable.make_folder(self._recipe)
            durable.replace(self._size, b"%d" % (kilobytes // 1024))
        return SetUp(tuple(checks))

    def _with_room_for_the_project(self) -> CheckEnvironment:
        """`disk_mb` bounds what a task adds, so what the target itself installs comes on top."""
        environment, resources = self._environment, self._team.resources
        if not (resources and resources.disk_mb):
            return environment
        disk_mb = None if self._is_target else resources.disk_mb + self._targets_megabytes()
        team = replace(self._team, resources=replace(resources, disk_mb=disk_mb))
        return replace(environment, sandbox=replace(environment.sandbox, settings=team))

    def _targets_megabytes(self) -> int:
        """Zero if the target's size is not on record."""
        try:
            return int(self._size.read_bytes())
        except (FileNotFoundError, ValueError):
            return 0

    def _run_without_keeping(self, why: Exception) -> SetUp:
        note(self._context, self._log, f"This setup is not reused: {why}")
        return self._run_commands()

    def _run_and_keep(self, checkout: Checkout, inputs: Inputs) -> SetUp:
        try:
            checkout.read_all()
        except OSError as error:
            return self._run_without_keeping(error)
        leftovers, done = Leftovers(), self._run_commands()
        if failure_among(done.checks):
            return done
        try:
            if leftovers.outlast(_WINDING_DOWN_S):
                raise NotReusable("it leaves a process running")
            if any(installed_elsewhere(argv, self._env, self._places.files) for argv in self._commands):
                raise NotReusable("it installs the checkout into an environment outside it")
            copies.keep(self._recipe, self._places, checkout, inputs.digest)
        except (NotReusable, OSError, UnicodeError) as why:
            note(self._context, self._log, f"This setup is not reused: {why}")
        return done


def note(context: Context, log: str, text: str) -> None:
    """Tells the log's reader what is going on."""
    with open(context.layout.log(log), "ab") as file:
        file.write(os.fsencode(f"# {text}\n"))


@contextlib.contextmanager
def _first_alone(recipe: Path) -> Generator[None]:
    """Tasks that start together wait for one run. Once one has ended, nobody waits, since it may never be reusable."""
    durable.make_folder(recipe)
    lock, tried = FileLock(recipe / "lock"), recipe / "tried"
    with contextlib.suppress(Timeout):
        if not tried.exists():
            lock.acquire(_FIRST_RUN_PATIENCE_S)
    if tried.exists():
        lock.release()
    try:
        yield
    finally:
        tried.touch()
        lock.release()


@contextlib.contextmanager
def _renewing(recipe: Path) -> Generator[None]:
    """The copies no longer fit. Agents that start together have the same tip, so one new run serves them all.

    Whoever has waited for that run holds up nobody else, since its own files may be different again.
    """
    lock = FileLock(recipe / "renewal")
    try:
        lock.acquire(0)
    except Timeout:
        with contextlib.suppress(Timeout):
            lock.acquire(_FIRST_RUN_PATIENCE_S)
        lock.release()
    try:
        yield
    finally:
        lock.release()
