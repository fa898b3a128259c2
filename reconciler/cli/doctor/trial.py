"""`doctor --trial`: runs `setup` and `verify` on the target's tip, as a task would, with no agent.

It is a job like a task's own, so it has the same supervisor, sandbox and variables, and leaves no process behind.

A test that skips for want of a variable or a service lets broken code land. So if tests have skipped, and only then,
the same commit is run once more outside the sandbox, after saying so. That is the target's committed code, run as the
operator at their own command, and never a change that has not landed.
"""

import contextlib
import os
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from reconciler.checks.model.evidence import failure_among
from reconciler.checks.model.jobs import CheckEnvironment, SkippedTest, Trial, Tried
from reconciler.cli.doctor import Diagnosis
from reconciler.cli.doctor.skipped_tests import Lacks, find_lacks, operators_variables
from reconciler.cli.output import complain
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import count, duration, one_line
from reconciler.config.placeholders import fill
from reconciler.config.settings import Settings
from reconciler.config.terms import present_terms
from reconciler.config.values import replace
from reconciler.core.effects import ResultOf
from reconciler.errors import Refused
from reconciler.git.fresh_clone import remove_checkout
from reconciler.merge.handlers.commits import require_repository
from reconciler.merge.model.change import branch_of
from reconciler.process import claims
from reconciler.sandbox.model import SandboxSpec
from reconciler.store.context import Context
from reconciler.store.jobs import advance_job, answer_path, result_of

_COMMAND_S = 3600  # A task's default `timeout_minutes`.
_SILENCE_S = 30
_TESTS_NAMED = 3
_NAME = "trial"
_NAMES_A_SETTING = re.compile(r"teams\.\S+\.(hosts|ports|readable|writable|sandbox)|repository\.include_ignored")


def check(context: Context, *, may_leave_sandbox: bool) -> Iterator[Diagnosis]:
    terms = present_terms(context.settings)
    require_repository(context)
    if not (terms.verify or terms.required_verify):
        fix = "set repository.verify in reconciler.yaml, or `verify` in each task"
        yield Diagnosis(_NAME, "warning", "no verify command is set, so no change would be tested", fix)
        if not terms.setup:
            return
    teams = _teams_to_try(context.settings)
    for team in teams:
        title = f"{_NAME} {team}" if len(teams) > 1 else _NAME
        try:
            yield from _try(context, team, title, may_leave_sandbox=may_leave_sandbox)
        except Refused as problem:
            yield Diagnosis(title, "error", str(problem))


def _teams_to_try(settings: Settings) -> list[str]:
    """One of the agents' teams for each way in which checks would be run."""
    agents = {name: team for name, team in settings.teams.items() if team.takes_prompts}
    unlike: dict[str, str] = {}
    for name, team in (agents or settings.teams).items():
        alike = replace(
            team, agent="command", command=None, model=None, args=(), slots=1, fallback=None, stronger=None, prices=None
        )
        unlike.setdefault(repr(alike), name)
    return list(unlike.values())


def _new_key() -> str:
    return f"{_NAME}@{os.urandom(4).hex()}"


def _trial(settings: Settings, team: str) -> Trial:
    terms, name = present_terms(settings), f"trial-{os.getpid()}"
    values = {"task.id": name, "task.branch": branch_of(name), "run.id": "", "event.task": ""}
    setup, commands = (
        tuple(tuple(fill(word, values) for word in command) for command in given)
        for given in (terms.setup, dict.fromkeys((*terms.required_verify, *terms.verify)))
    )
    environment = CheckEnvironment(
        target=terms.target,
        sandbox=SandboxSpec(
            team=team,
            settings=settings.teams[team],
            task=name,
            repository=terms.target.repository,
            services=terms.services,
        ),
        timeout_s=_COMMAND_S,
        setup=setup,
        setup_inputs=terms.setup_inputs,
        include_ignored=terms.include_ignored,
    )
    timeout_s = (len(setup) + len(commands) + 1) * _COMMAND_S
    return Trial(
        key=_new_key(),
        environment=environment,
        commands=commands,
        tests=terms.tests,
        timeout_s=timeout_s,
    )


class _Progress:
    """Says which command a job has come to, by its log, and that a long one is still running."""

    def __init__(self, job: Trial, log: Path) -> None:
        self._ahead = [redact(shlex.join(argv)) for argv in (*job.environment.setup, *job.commands)]
        self._total, self._log, self._read_bytes = len(self._ahead), log, 0
        self._began = self._said_at = time.monotonic()

    def show(self) -> None:
        now = time.monotonic()
        while self._ahead and self._has_begun(self._ahead[0]):
            command = one_line(self._ahead.pop(0))
            complain((f"  [{self._total - len(self._ahead)}/{self._total}] ", "dim"), command)
            self._began = self._said_at = now
        if now - self._said_at >= _SILENCE_S:
            complain((f"        still running after {duration(now - self._began)}", "dim"))
            self._said_at = now

    def _has_begun(self, command: str) -> bool:
        line = os.fsencode(f"$ {command}\n")
        with contextlib.suppress(FileNotFoundError), open(self._log, "rb") as file:
            file.seek(self._read_bytes)
            before, found, _ = file.read().partition(line)
            # The log may end in the middle of the line, so that much is read again.
            self._read_bytes += len(before) + len(line) if found else max(0, len(before) - len(line))
            return bool(found)
        return False


def _run(context: Context, job: Trial) -> Tried:
    """Raises Refused if the job itself fails."""
    claim, key, log = context.job(job.key), ResultOf(key=job.key), context.layout.log(job.key)
    complain(f"To follow the output: tail -F {shlex.quote(str(log))}")
    progress = _Progress(job, log)
    try:
        while (result := result_of(context, key)) is None:
            advance_job(context, job)
            context.launcher.wait(1)
            progress.show()
    finally:
        if claims.probe(claim).phase != "ended":
            claims.kill(claim)
        remove_checkout(context.layout.clones / job.key)
        for file in (claim, answer_path(context, job.key)):
            file.unlink(missing_ok=True)
    if result.error:
        raise Refused(result.error)
    return job.read(result.value)


def drop_earlier_logs(context: Context) -> None:
    """A trial's logs are kept until the next one. A trial that is still running has its claim."""
    for log in context.layout.logs.glob(context.layout.log(f"{_NAME}@{'[0-9a-f]' * 8}").name):
        if not context.job(log.stem).exists():
            log.unlink(missing_ok=True)


def _try(context: Context, team: str, title: str, *, may_leave_sandbox: bool) -> Iterator[Diagnosis]:
    job = _trial(context.settings, team)
    log = context.layout.log(job.key)
    complain(f"Running setup and verify as {team} would.")
    tried = _run(context, job)
    for run in tried.checks:
        if run.failure:
            setting = "services" if run.is_service else run.stage
            usual = f"change repository.{setting}, or make it pass on {context.settings.repository.branch}"
            advice = "change the setting named above" if _NAMES_A_SETTING.search(run.failure) else usual
            fix = f"{advice}; all of the output is in {log}"
            yield Diagnosis(title, "error", run.failure, fix)
        else:
            yield Diagnosis(
                title, "ok", f"{run.stage} `{run.command}` passes" + (f": {run.tests}" if run.tests else "")
            )
    if leak := next((run.leak for run in tried.checks if run.leak), None):
        detail = f"the checks may read your checkout, so every change would ask: {leak}"
        fix = "install into the clone in repository.setup, or use a sandbox whose `writable` does not name the checkout"
        yield Diagnosis(title, "warning", detail, fix)
    if failure_among(tried.checks):
        return
    if job.commands:
        yield from _about_reports(job, tried, title)
    yield Diagnosis(title, "ok", f"all of the output is in {log}")
    if tried.skipped and may_leave_sandbox:
        yield from _compare_outside(context, job, tried, title)


def _about_reports(job: Trial, tried: Tried, title: str) -> Iterator[Diagnosis]:
    counts = [run.tests for run in tried.checks if run.tests]
    if tried.report_problem:
        fix = "have repository.tests.reports name only JUnit XML"
        yield Diagnosis(title, "warning", f"a test report {tried.report_problem}", fix)
    elif not counts and job.tests.reports:
        detail = f"verify wrote no test report at {', '.join(job.tests.reports)}, so exit codes decide"
        yield Diagnosis(title, "warning", detail, "correct repository.tests.reports, or have verify write JUnit XML")
    elif not counts:
        detail = "there is no test report, so exit codes decide; repository.tests.reports can name JUnit XML"
        yield Diagnosis(title, "ok", detail)
    elif not any(each.passed or each.failed for each in counts):
        fix = "have repository.verify run the project's tests, with what they need"
        yield Diagnosis(title, "warning", "no test ran, so passing says nothing about a change", fix)


def _compare_outside(context: Context, job: Trial, inside: Tried, title: str) -> Iterator[Diagnosis]:
    """Run the same commit as the operator would, to tell the tests that the sandbox stops from those that never run."""
    whose = job.environment.sandbox
    team = replace(whose.settings, sandbox="off", env=(*whose.settings.env, *operators_variables(context)))
    environment = replace(job.environment, sandbox=replace(whose, settings=team))
    again = replace(job, key=_new_key(), environment=environment, commit=inside.commit)
    complain(
        (f"{count(len(inside.skipped), 'test')} skipped. ", "yellow"),
        f"To see whether the sandbox is why, setup and verify of {inside.commit[:12]} now run outside it, "
        "as you and with your shell's variables. Ctrl-C stops that, and --sandbox-only leaves it out.",
    )
    # No task could use a copy of what this `setup` leaves, and it may hold the operator's logins.
    settings = replace(context.settings, repository=replace(context.settings.repository, reuse_setup=False))
    with contextlib.closing(Context(context.layout.root, settings)) as without_copies:
        outside, log = _run(without_copies, again), context.layout.log(again.key)
    running = [test for key, test in inside.skipped.items() if key not in outside.skipped]
    if failed := failure_among(outside.checks):
        detail = f"outside the sandbox, where the skipped tests were to be tried, {failed.failure}"
        yield Diagnosis(title, "warning", detail, f"make it pass in your own shell; all of the output is in {log}")
        # A run that has failed may not have come to the others.
        running = [test for test in running if test.title in failed.failed_tests]
    elif not any(run.tests for run in outside.checks):
        detail = "outside the sandbox verify left no test report, so it is not known why tests were skipped"
        yield Diagnosis(title, "warning", detail, f"read its output in {log}")
        return
    elif not running:
        yield Diagnosis(title, "ok", "the tests that were skipped are skipped outside the sandbox too")
    if running:
        lacks = find_lacks(context, whose.settings, inside.commit, running, present_terms(settings).all_test_paths)
        yield _about_skipped(title, whose.team, running, lacks, log)


def _about_skipped(title: str, team: str, tests: list[SkippedTest], lacks: Lacks, log: Path) -> Diagnosis:
    named = ", ".join(test.title for test in tests[:_TESTS_NAMED]) + (", …" if len(tests) > _TESTS_NAMED else "")
    verbs = "skips in the sandbox and runs" if len(tests) == 1 else "skip in the sandbox and run"
    detail = f"{count(len(tests), 'test')} {verbs} outside it ({named})"
    if not any(lacks):
        fix = f"give teams.{team} what they need, in `env`, `ports`, `hosts` or `readable`; the run outside is in {log}"
        return Diagnosis(title, "warning", detail, fix)
    missing = [*lacks.variables, *(f"port {port}" for port in lacks.ports)]
    settings = {"env": ", ".join(lacks.variables), "ports": ", ".join(map(str, lacks.ports))}
    fix = " and ".join(f"{entries} to teams.{team}.{key}" for key, entries in settings.items() if entries)
    detail += f"; the tests mention {', '.join(missing)}, which checks do not get"
    return Diagnosis(title, "warning", detail, f"add {fix}. The team's agents get the same")
