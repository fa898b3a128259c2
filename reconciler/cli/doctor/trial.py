"""`doctor --trial`: runs `setup` and `verify` on the target's tip, as a task would, with no agent.

It is a job like a task's own, so it has the same supervisor, sandbox and variables, and leaves no process behind.
"""

import os
import re
import shlex
import sys
from collections.abc import Iterator

from reconciler.checks.model.jobs import CheckEnvironment, Trial
from reconciler.cli.doctor import Diagnosis
from reconciler.cli.output import complain
from reconciler.config.placeholders import fill
from reconciler.config.settings import Settings
from reconciler.config.terms import present_terms
from reconciler.config.values import replace
from reconciler.core.effects import EffectResult, ResultOf
from reconciler.engine.reconciler import Reconciler
from reconciler.git.fresh_clone import remove_checkout
from reconciler.merge.handlers.commits import require_repository
from reconciler.merge.model.change import branch_of
from reconciler.process import claims
from reconciler.sandbox.model import SandboxSpec
from reconciler.store.context import Context
from reconciler.store.jobs import advance_job, answer_path, result_of

_COMMAND_S = 3600  # A task's default `timeout_minutes`.
_NAME = "trial"
_NAMES_A_SETTING = re.compile(r"teams\.\S+\.(hosts|ports|readable|writable|sandbox)|repository\.include_ignored")


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    context, terms = reconciler.context, present_terms(reconciler.context.settings)
    require_repository(context)
    if not (terms.verify or terms.required_verify):
        fix = "set repository.verify in reconciler.yaml, or `verify` in each task"
        yield Diagnosis(_NAME, "warning", "no verify command is set, so changes would land unchecked", fix)
        if not terms.setup:
            return
    teams = _teams_to_try(context.settings)
    for team in teams:
        yield from _try(context, team, f"{_NAME} {team}" if len(teams) > 1 else _NAME)


def _teams_to_try(settings: Settings) -> list[str]:
    """One of the agents' teams for each way in which checks would be run."""
    agents = {name: team for name, team in settings.teams.items() if team.takes_prompts}
    unlike: dict[str, str] = {}
    for name, team in (agents or settings.teams).items():
        alike = replace(team, agent="command", command=None, model=None, args=(), slots=1, fallback=None, prices=None)
        unlike.setdefault(repr(alike), name)
    return list(unlike.values())


def _trial(settings: Settings, team: str) -> Trial:
    terms, name = present_terms(settings), f"trial-{os.getpid()}"
    values = {"task.id": name, "task.branch": branch_of(name), "run.id": "", "event.task": ""}
    setup, commands = (
        tuple(tuple(fill(word, values) for word in command) for command in given)
        for given in (terms.setup, dict.fromkeys((*terms.required_verify, *terms.verify)))
    )
    environment = CheckEnvironment(
        target=terms.target,
        sandbox=SandboxSpec(team=team, settings=settings.teams[team], task=name, repository=terms.target.repository),
        timeout_s=_COMMAND_S,
        setup=setup,
        setup_inputs=terms.setup_inputs,
        include_ignored=terms.include_ignored,
    )
    timeout_s = (len(setup) + len(commands) + 1) * _COMMAND_S
    return Trial(
        key=f"trial@{os.urandom(4).hex()}",
        environment=environment,
        commands=commands,
        tests=terms.tests,
        timeout_s=timeout_s,
    )


def _run(context: Context, job: Trial) -> EffectResult:
    claim, key = context.job(job.key), ResultOf(key=job.key)
    try:
        while (result := result_of(context, key)) is None:
            advance_job(context, job)
            context.launcher.wait(1)
    finally:
        if claims.probe(claim).phase != "ended":
            claims.kill(claim)
        remove_checkout(context.layout.clones / job.key)
        for file in (claim, answer_path(context, job.key)):
            file.unlink(missing_ok=True)
    return result


def _try(context: Context, team: str, title: str) -> Iterator[Diagnosis]:
    job = _trial(context.settings, team)
    log = context.layout.log(job.key)
    if sys.stderr.isatty():
        complain(f"Running setup and verify as {team} would. To follow them: tail -f {shlex.quote(str(log))}")
    result = _run(context, job)
    if result.error:
        yield Diagnosis(title, "error", result.error)
        return
    checks = job.read(result.value).checks
    for run in checks:
        if run.failure:
            usual = f"change repository.{run.stage}, or make it pass on {context.settings.repository.branch}"
            advice = "change the setting named above" if _NAMES_A_SETTING.search(run.failure) else usual
            fix = f"{advice}; all of the output is in {log}"
            yield Diagnosis(title, "error", run.failure, fix)
        else:
            yield Diagnosis(title, "ok", f"{run.stage} `{run.command}` passes")
    if leak := next((run.leak for run in checks if run.leak), None):
        detail = f"the checks may read your checkout, so every change would ask: {leak}"
        fix = "install into the clone in repository.setup, or use a sandbox whose `writable` does not name the checkout"
        yield Diagnosis(title, "warning", detail, fix)
    if not any(run.failure for run in checks):
        log.unlink(missing_ok=True)
