"""Whether each team's agent can start, and whether the sandbox works."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator

from reconciler.agents import own_sandbox, trial
from reconciler.agents.dialects import CLIS, dialect_of
from reconciler.agents.launch import located
from reconciler.agents.own_sandbox import BUBBLEWRAP_FIX
from reconciler.cli.doctor import Diagnosis
from reconciler.config.compiled import Argv
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.sandbox import bubblewrap
from reconciler.sandbox.environment import allowed_environment
from reconciler.store.context import Context


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    context = reconciler.context
    teams = context.settings.teams
    local = [name for name, team in teams.items() if team.agent in ("command", "acp", *CLIS) and not team.task_queue]
    for name in local:
        if teams[name].agent in CLIS or teams[name].command:
            yield from _check_agent(context, name)
    if local:
        yield from _check_sandbox(context, local)


def _check_agent(context: Context, name: str) -> Iterator[Diagnosis]:
    team, title = context.settings.teams[name], f"agent {name}"
    dialect = dialect_of(team.agent, team.command or ())
    env = allowed_environment(context, (*dialect.variables, *team.env))
    program, *words = team.command or [team.agent]
    # A relative path is looked for where the agent works: in the workspace, or in a clone of the repository.
    places = (
        [f"{folder / program}" for folder in (context.layout.root, context.layout.repository)] if "/" in program else []
    )
    found = next(filter(None, (shutil.which(each, path=env.get("PATH")) for each in places or [program])), None)
    if found is None:
        install = f"npm install -g {dialect.package}, or " if dialect.package else ""
        fix = f"{install}give the program's full path in teams.{name}.command"
        yield Diagnosis(title, "error", f"{program} was not found, or is not executable", fix)
        return
    command = located((found if "/" in program else program, *words), context.layout.root)
    yield _check_start(context, name, command, found, env)
    if team.sandbox == "off" or (team.sandbox == "auto" and bubblewrap.why_unavailable()):
        spec = trial.trial_spec(trial.trial_sandbox(context, name), command)
        if problem := own_sandbox.why_broken(spec, env):
            yield Diagnosis(title, "error", problem, own_sandbox.FIX)
    if not dialect.has_credentials(env):
        fix = f"run `{team.agent}` once and log in, or set its API key where ticks see it, such as in env_file"
        yield Diagnosis(title, "warning", f"no login or API key was found for {team.agent}", fix)
    if unset := [variable for variable in team.env if variable not in env and not variable.endswith("*")]:
        detail = f"teams.{name}.env names {', '.join(unset)}, which is not set, or is one of our own secrets"
        yield Diagnosis(title, "warning", detail, "set it where ticks see it, such as in env_file, or remove the name")


def _check_start(context: Context, name: str, command: Argv, found: str, env: dict[str, str]) -> Diagnosis:
    team, title = context.settings.teams[name], f"agent {name}"
    package = dialect_of(team.agent).package
    fix = f"npm install -g {package}" if package else f"check teams.{name}.command"
    if team.sandbox in ("required", "strict") and bubblewrap.why_unavailable(strict=team.sandbox == "strict"):
        return Diagnosis(title, "warning", f"{found} was not started, since its sandbox does not work")
    try:
        done = trial.start_program(context, name, command)
    except Refused as refusal:
        return Diagnosis(title, "error", str(refusal), f"mend that, or change teams.{name}.sandbox")
    except (OSError, subprocess.TimeoutExpired) as error:
        why = error.strerror if isinstance(error, OSError) else "it did not answer in time"
        return Diagnosis(title, "error", f"{found} does not start: {why}", fix)
    if not done.returncode:
        said = one_line(redact(done.stdout or done.stderr), 100)
        oldest, version = dialect_of(team.agent).oldest_version, re.search(r"\d+\.\d+\.\d+", said)
        if version and tuple(map(int, version[0].split("."))) < oldest:
            detail = f"{found} is {version[0]}, and releases before {'.'.join(map(str, oldest))} may be misread"
            return Diagnosis(title, "warning", detail, fix)
        return Diagnosis(title, "ok", found if team.agent == "command" else f"{found}: {said}")
    said = one_line(redact((done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]), 300) or "not found"
    where = " in the sandbox" if bubblewrap.is_on(team.sandbox) else ""
    fix = (where and _path_fix(found, env)) or fix
    return Diagnosis(title, "error", f"{found} does not start{where} (exit {done.returncode}): {said}", fix)


def _path_fix(program: str, env: dict[str, str]) -> str:
    """fnm links Node and npm's programs below /run/user, which the sandbox hides and a restart empties."""
    for path in filter(None, (program, shutil.which("node", path=env.get("PATH")))):
        folder = os.path.dirname(path)
        if folder.startswith("/run/") and not (real := os.path.realpath(folder)).startswith("/run/"):
            return f"the sandbox hides {folder}; put {real} on the PATH of whatever ticks, in its place"
    return ""


def _check_sandbox(context: Context, names: list[str]) -> Iterator[Diagnosis]:
    def those(mode: str) -> str:
        return ", ".join(name for name in names if context.settings.teams[name].sandbox == mode)

    exposed = "could change our state, approve their own work or read our keys; we can detect but not prevent"
    problem = bubblewrap.why_unavailable()
    if problem is None:
        yield Diagnosis("sandbox", "ok", "bubblewrap works")
    if problem and those("required"):
        yield Diagnosis("sandbox", "error", f"{problem}, so {those('required')} cannot work in a clone", BUBBLEWRAP_FIX)
    if problem and those("auto"):
        yield Diagnosis("sandbox", "warning", f"{problem}, so the agents of {those('auto')} {exposed}", BUBBLEWRAP_FIX)
    if those("off"):
        fix = "remove `sandbox: off`, and list what they need under `hosts`, `ports`, `readable` and `writable`"
        yield Diagnosis("sandbox", "warning", f"it is off for {those('off')}, whose agents {exposed}", fix)
