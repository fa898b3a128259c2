"""Runs one command of `setup`, `verify` or the health probe, and makes the checkout that such commands run in."""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Generator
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
from reconciler.git.fresh_clone import TargetTip, check_out, remove_checkout
from reconciler.git.lending import lend, to_lend
from reconciler.git.repository import Repository
from reconciler.process.linux import Leftovers
from reconciler.sandbox.bubblewrap import sandboxed
from reconciler.sandbox.checkout_cover import checkout_of
from reconciler.sandbox.environment import allowed_environment
from reconciler.sandbox.hints import hint
from reconciler.sandbox.limits import PastLimit, call_within_limits
from reconciler.sandbox.presets import covered_checkout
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
        with contextlib.closing(Leftovers()):
            yield
    finally:
        remove_checkout(folder)


def run_command(
    context: Context,
    environment: CheckEnvironment,
    stage: Stage,
    argv: Argv,
    folder: Path,
    log: str,
    reports: Reports | None = None,
) -> tuple[CheckRun, str]:
    """Gives the end of a failed command's output too. No command gets more than the task's agent does."""
    whose, limit_s, path = environment.sandbox, environment.timeout_s, context.layout.log(log)
    env = allowed_environment(context, whose.settings.env) | whose.variables
    env |= reports.variables(env) if reports else {}
    confined, env = sandboxed(context, whose, argv, folder, env)
    shown, strict = redact(shlex.join(argv)), whose.settings.sandbox == "strict"
    with open(path, "ab", buffering=0) as output, timed(context, log, [argv]):
        output.write(os.fsencode(f"$ {shown}\n"))
        start, code, unstarted = output.tell(), None, ""
        try:
            code = call_within_limits(context, whose, confined, folder, env, output, limit_s)
            ending = f"exited {code}"
        except subprocess.TimeoutExpired:
            ending = f"was stopped after {duration(limit_s)}"
        except PastLimit as excess:
            ending = f"was stopped, since {excess}"
        except OSError as error:
            ending, unstarted = f"could not be started: {error.strerror}", str(error)
    check = CheckRun(stage=stage, tree="", command=one_line(shown), exit_code=code, log=log)
    in_sandbox, repository = [*confined] != [*argv], context.layout.resolve(environment.target.repository)
    if stage == "verify" and (checkout := checkout_of(repository)):
        leak = None if in_sandbox and covered_checkout(context, whose) else find_leak(argv, env, folder, checkout)
        check = replace(check, leak=leak or find_old_copy(argv, env, folder, checkout))
    if strict:
        from reconciler.sandbox.strict.outcome import refusals_in

        check = replace(check, refused=refusals_in(path, start))
    if code == 0:
        return check, ""
    printed = printable(redact(read_tail(path, max(0, min(_SEARCHED_BYTES_MAX, path.stat().st_size - start))))).strip()
    if ran_out_of_room(context, printed):
        raise DiskFull(f"`{check.command}` {ending} on a disk that is full")
    tail, excerpt = printed[-_OUTPUT_CHARACTERS_MAX:], lines_that_matter(printed)
    failure = ": ".join((f"`{check.command}` {ending}", *headline(excerpt)))
    team = whose.team
    place = {"workdir": folder, "repository": repository}
    if check.refused and check.refused[0].advice not in failure:
        failure += f". The sandbox refused {check.refused[0].host}: {check.refused[0].advice}"
    elif advice := hint(tail + unstarted, team=team, sandboxed=in_sandbox, strict=confined if strict else (), **place):
        failure += f". {advice}"
    elif check.leak:
        failure += f". It may have read the operator's checkout: {check.leak}"
    return replace(check, failure=failure, excerpt=excerpt), tail
