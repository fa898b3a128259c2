"""Sets a checkout up: from a copy where one fits, and otherwise by running `setup` and keeping what it leaves.

A copy belongs to a recipe, which is the commands with their sandbox and variables, and fits wherever the files that
those commands read are the same. So an agent's file can reach a check this way only if that check's commit has it too.
"""

import contextlib
import os
import shlex
import shutil
import time
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from reconciler import durable
from reconciler.agents.caches import private_folder
from reconciler.agents.environment import allowed_environment
from reconciler.agents.sandbox import is_on
from reconciler.executors.check_commands import run_command
from reconciler.executors.leaks import installed_elsewhere
from reconciler.executors.setup import copies
from reconciler.executors.setup.copies import Copy, Places
from reconciler.executors.setup.inputs import Trace, Untraceable
from reconciler.files import signature
from reconciler.guards.secrets import redact
from reconciler.guards.text import one_line
from reconciler.model.evidence import CheckRun, failure_among
from reconciler.model.task import TaskView, terms_of
from reconciler.spec.compiled import digest
from reconciler.workspace.context import Context

_FIRST_RUN_PATIENCE_S = 300


class SetUp(NamedTuple):
    checks: tuple[CheckRun, ...] = ()
    output: str = ""
    """The end of what a failed command printed."""
    copy: Copy | None = None


class Setup:
    def __init__(self, context: Context, task: TaskView, folder: Path, log: str, *, for_agent: bool = False) -> None:
        self._context, self._task, self._folder, self._log = context, task, folder, log
        self._for_agent = for_agent
        self._commands = [task.filled(command) for command in terms_of(task).setup]
        self._team = task.last_attempt.settings
        self._env = allowed_environment(context, self._team.env)
        self._variables = {"RECONCILE_TASK": task.id, "RECONCILE_ATTEMPT": str(task.attempt)}
        shares_home = for_agent and self._team.sandbox == "strict"
        home = context.layout.agent_home(task.id) if shares_home else private_folder(folder.resolve()) / "home"
        self._places = Places(folder.resolve(), home)

    @property
    def _recipe(self) -> Path:
        team, path = self._team, self._env.get("PATH")
        walls = is_on(team.sandbox), team.sandbox == "strict", team.writable, team.readable, team.hosts, team.ports
        programs = (shutil.which(command[0], path=path) or "" for command in self._commands)
        words = (*programs, *(word for command in self._commands for word in command))
        outside = [signature(word) for word in words if os.path.isabs(word) and os.path.isfile(word)]
        recipe = terms_of(self._task).target, self._commands, walls, sorted(self._env.items()), outside
        return self._context.layout.setups / digest(repr(recipe))[:16]

    def run(self, *, afresh: bool = False) -> SetUp:
        """With `afresh`, the commands really run."""
        home = self._places.home
        agent_was_here = home.is_dir() and os.listdir(home)
        if not (self._commands and self._context.settings.repository.reuse_setup) or agent_was_here:
            return self._run_commands()
        recipe = self._recipe
        with contextlib.suppress(FileNotFoundError):
            if time.time() - (recipe / "unfit").stat().st_mtime < copies.LIFE_S:
                return self._run_commands()
        with _first_alone(recipe):
            if not afresh and (reused := self._reuse(recipe)):
                return reused
            if afresh or not (self._for_agent and any(recipe.glob("[!.]*/manifest"))):
                return self._run_and_keep(recipe)
            with _renewing(recipe):
                return self._reuse(recipe) or self._run_and_keep(recipe)

    def _reuse(self, recipe: Path) -> SetUp | None:
        if not (copy := copies.lay_out(recipe, self._places, self._variables)):
            return None
        commands = [one_line(redact(shlex.join(command))) for command in self._commands]
        note(self._context, self._log, f"Copied from an earlier run, whose inputs were the same: {'; '.join(commands)}")
        run = (CheckRun(stage="setup", tree="", command=c, exit_code=0, log=self._log, reused=True) for c in commands)
        return SetUp(tuple(run), copy=copy)

    def _run_commands(self) -> SetUp:
        checks: list[CheckRun] = []
        for command in self._commands:
            check, output = run_command(self._context, self._task, "setup", command, self._folder, self._log)
            checks.append(check)
            if check.failure:
                return SetUp(tuple(checks), output)
        return SetUp(tuple(checks))

    def _run_and_keep(self, recipe: Path) -> SetUp:
        try:
            trace = Trace(self._places.files)
        except OSError as error:
            note(self._context, self._log, f"What setup reads cannot be followed, so it is not reused: {error}")
            return self._run_commands()
        with trace:
            done = self._run_commands()
            if failure_among(done.checks):
                return done
            try:
                inputs, outputs = trace.finish((word for argv in self._commands for word in argv), self._variables)
                if any(installed_elsewhere(argv, self._env, self._places.files) for argv in self._commands):
                    raise Untraceable("it installs the checkout into an environment outside it")
                copies.keep(recipe, self._places, inputs, outputs)
            except (Untraceable, OSError, UnicodeError) as why:
                note(self._context, self._log, f"This setup is not reused: {why}")
        return done


def note(context: Context, log: str, text: str) -> None:
    """Tells the log's reader what is going on."""
    with open(context.layout.log(log), "ab") as file:
        file.write(os.fsencode(f"# {text}\n"))


def give_up_on(copy: Copy) -> None:
    """Its commands do something that a copy lacks, such as starting a server."""
    durable.replace(copy.folder.parent / "unfit", b"")
    copies.discard(copy)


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
