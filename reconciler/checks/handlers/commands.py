"""Runs one command of `setup`, `verify` or the health probe, and makes the checkout that such commands run in."""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Generator, Sequence
from pathlib import Path

from reconciler.checks.handlers.leaks import find_leak, find_old_copy
from reconciler.checks.handlers.runners import Reports
from reconciler.checks.handlers.timing import timed
from reconciler.checks.model.evidence import CheckRun, Stage
from reconciler.checks.model.jobs import CheckEnvironment
from reconciler.config.compiled import Argv
from reconciler.config.guards.excerpts import headline, lines_that_matter
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import duration, one_line, printable
from reconciler.config.values import replace
from reconciler.errors import DiskFull
from reconciler.files import read_tail
from reconciler.git import spares
from reconciler.git.fresh_clone import TargetTip, check_out, remove_checkout
from reconciler.git.lending import lend, to_lend
from reconciler.git.repository import Repository
from reconciler.process.linux import Leftovers
from reconciler.sandbox.bubblewrap import is_on, sandboxed
from reconciler.sandbox.checkout_cover import checkout_of
from reconciler.sandbox.environment import allowed_environment
from reconciler.sandbox.hints import hint
from reconciler.sandbox.limits import PastLimit, call_within_limits
from reconciler.sandbox.presets import covered_checkout
from reconciler.sandbox.services.host import NotStarted
from reconciler.sandbox.services.session import Session
from reconciler.store.context import Context
from reconciler.store.disk import ran_out_of_room

_OUTPUT_CHARACTERS_MAX = 16 * 1024
_SEARCHED_BYTES_MAX = 1024 * 1024


@contextlib.contextmanager
def clean_checkout(
    context: Context,
    repository: Repository,
    environment: CheckEnvironment,
    commit: str,
    target_commit: str,
    folder: Path,
) -> Generator[None]:
    """`folder` is a fresh clone at this commit, with the files that the operator lends, until the block ends.

    Every process that was started within the block ends with it.
    """
    target = TargetTip(environment.target.branch, target_commit, environment.target.remote)
    try:
        check_out(repository, folder, commit, target.branch, target)
        lend(repository, folder, to_lend(context, repository, environment.include_ignored))
        repository.end_processes()
        with contextlib.closing(Leftovers()):
            yield
        spares.put_away(folder)
    finally:
        remove_checkout(folder, context.layout.trash)


def start_services(
    context: Context, environment: CheckEnvironment, stage: Stage, commands: Sequence[Argv], session: Session, log: str
) -> tuple[CheckRun, str] | None:
    """Gives the failure with the end of the services' output, if they do not start."""
    whose, path = environment.sandbox, context.layout.log(log)
    with open(path, "ab") as output:
        output.write(f"# Starting the services: {', '.join(whose.services)}\n".encode())
        start = output.tell()
    try:
        session.start(commands, allowed_environment(context, whose.settings.env) | whose.variables)
    except NotStarted as problem:
        printed, failure = _printed(path, start), one_line(redact(str(problem)), 900)
    else:
        return None
    if ran_out_of_room(context, printed):
        raise DiskFull("the services did not start on a disk that is full")
    if advice := _hint(context, environment, printed, session.folder, session.confined):
        failure += f". {advice}"
    check = CheckRun(stage=stage, tree="", command="services", exit_code=None, log=log, is_service=True)
    return replace(check, failure=failure, excerpt=lines_that_matter(printed)), printed[-_OUTPUT_CHARACTERS_MAX:]


def run_command(
    context: Context,
    environment: CheckEnvironment,
    stage: Stage,
    argv: Argv,
    folder: Path,
    log: str,
    reports: Reports | None = None,
    session: Session | None = None,
) -> tuple[CheckRun, str]:
    """Gives the end of a failed command's output too. No command gets more than the task's agent does.

    With a session it runs there, beside the services. Otherwise it gets a sandbox of its own.
    """
    whose, limit_s, path = environment.sandbox, environment.timeout_s, context.layout.log(log)
    env = allowed_environment(context, whose.settings.env) | whose.variables
    if session:
        env |= {name: value for service in whose.services.values() for name, value in service.variables.items()}
    env |= (own := reports.variables(env) if reports else {})
    confined, env = (session.confined, env) if session else sandboxed(context, whose, argv, folder, env)
    shown, strict = redact(shlex.join(argv)), whose.settings.sandbox == "strict"
    with open(path, "ab", buffering=0) as output, timed(context, log, [argv]):
        output.write(os.fsencode(f"$ {shown}\n"))
        start, code, unstarted = output.tell(), None, ""
        try:
            if session:
                code = session.call(argv, own, limit_s)
            else:
                code = call_within_limits(context, whose, confined, folder, env, output, limit_s)
            ending = f"exited {code}"
        except subprocess.TimeoutExpired:
            ending = f"was stopped after {duration(limit_s)}"
        except PastLimit as excess:
            ending = f"was stopped, since {excess}"
        except OSError as error:
            ending, unstarted = f"could not be started: {error.strerror}", str(error)
    check = CheckRun(stage=stage, tree="", command=one_line(shown), exit_code=code, log=log)
    in_sandbox, repository = is_on(whose.settings.sandbox), context.layout.resolve(environment.target.repository)
    if stage == "verify" and (checkout := checkout_of(repository)):
        leak = None if in_sandbox and covered_checkout(context, whose) else find_leak(argv, env, folder, checkout)
        check = replace(check, leak=leak or find_old_copy(argv, env, folder, checkout))
    if strict:
        from reconciler.sandbox.strict.outcome import refusals_in

        check = replace(check, refused=refusals_in(path, start))
    if code == 0:
        return check, ""
    printed = _printed(path, start)
    if ran_out_of_room(context, printed):
        raise DiskFull(f"`{check.command}` {ending} on a disk that is full")
    tail, excerpt = printed[-_OUTPUT_CHARACTERS_MAX:], lines_that_matter(printed)
    failure = ": ".join((f"`{check.command}` {ending}", *headline(excerpt)))
    if check.refused and check.refused[0].advice not in failure:
        failure += f". The sandbox refused {check.refused[0].host}: {check.refused[0].advice}"
    elif advice := _hint(context, environment, tail + unstarted, folder, confined, beside_services=bool(session)):
        failure += f". {advice}"
    elif check.leak:
        failure += f". It may have read the operator's checkout: {check.leak}"
    return replace(check, failure=failure, excerpt=excerpt), tail


def _printed(log: Path, start: int) -> str:
    return printable(redact(read_tail(log, max(0, min(_SEARCHED_BYTES_MAX, log.stat().st_size - start))))).strip()


def _hint(
    context: Context,
    environment: CheckEnvironment,
    output: str,
    folder: Path,
    confined: Sequence[str],
    *,
    beside_services: bool = True,
) -> str | None:
    whose = environment.sandbox
    return hint(
        output,
        team=whose.team,
        workdir=folder,
        repository=context.layout.resolve(environment.target.repository),
        sandboxed=is_on(whose.settings.sandbox),
        strict=confined if whose.settings.sandbox == "strict" else (),
        before_services=bool(whose.services) and not beside_services,
        beside_services=beside_services,
    )
