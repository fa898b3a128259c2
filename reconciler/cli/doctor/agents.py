"""Whether each team's agent can start, and whether the sandbox works."""

import os
import shutil
import subprocess
from collections.abc import Iterator

from reconciler.agents import sandbox
from reconciler.agents.dialects import CLIS, dialect_of
from reconciler.agents.environment import allowed_environment
from reconciler.cli.doctor import Diagnosis
from reconciler.engine.reconciler import Reconciler
from reconciler.guards.secrets import redact
from reconciler.guards.text import one_line
from reconciler.workspace.context import Context

_SANDBOX_FIX = (
    "install bubblewrap (`apt install bubblewrap`), and allow it user namespaces: on Ubuntu through AppArmor's "
    "bwrap-userns-restrict profile, in a container through its security options"
)


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    context = reconciler.context
    teams = context.settings.teams
    local = [name for name, team in teams.items() if team.agent in ("command", *CLIS) and not team.task_queue]
    for name in local:
        if teams[name].agent in CLIS or teams[name].command:
            yield from _check_agent(context, name)
    if local:
        yield from _check_sandbox(context, local)


def _check_agent(context: Context, name: str) -> Iterator[Diagnosis]:
    team, title = context.settings.teams[name], f"agent {name}"
    dialect = dialect_of(team.agent)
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
    if team.agent not in CLIS:
        yield Diagnosis(title, "ok", found)
    else:
        yield _check_version(title, [found, *words], env, dialect.package)
    if not dialect.has_credentials(env):
        fix = f"run `{team.agent}` once and log in, or set its API key where ticks see it, such as in env_file"
        yield Diagnosis(title, "warning", f"no login or API key was found for {team.agent}", fix)
    if unset := [variable for variable in team.env if variable not in env and not variable.endswith("*")]:
        detail = f"teams.{name}.env names {', '.join(unset)}, which is not set, or is one of our own secrets"
        yield Diagnosis(title, "warning", detail, "set it where ticks see it, such as in env_file, or remove the name")


def _check_version(title: str, command: list[str], env: dict[str, str], package: str) -> Diagnosis:
    fix = f"npm install -g {package}"
    try:
        done = subprocess.run(
            [*command, "--version"], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Diagnosis(title, "error", f"{command[0]} does not start: {error}", fix)
    said = one_line(redact(os.fsdecode(done.stdout or done.stderr)), 100)
    if done.returncode:
        return Diagnosis(title, "error", f"`{command[0]} --version` exited {done.returncode}: {said}", fix)
    return Diagnosis(title, "ok", f"{command[0]}: {said}")


def _check_sandbox(context: Context, names: list[str]) -> Iterator[Diagnosis]:
    def those(mode: str) -> str:
        return ", ".join(name for name in names if context.settings.teams[name].sandbox == mode)

    exposed = "could change our state, approve their own work or read our keys; we can detect but not prevent"
    problem = sandbox.why_unavailable()
    if problem is None:
        yield Diagnosis("sandbox", "ok", "bubblewrap works")
    if problem and those("required"):
        yield Diagnosis("sandbox", "error", f"{problem}, so {those('required')} cannot work in a clone", _SANDBOX_FIX)
    if problem and those("auto"):
        yield Diagnosis("sandbox", "warning", f"{problem}, so the agents of {those('auto')} {exposed}", _SANDBOX_FIX)
    if those("off"):
        fix = "remove `sandbox: off`, and list the folders that they need under `writable`"
        yield Diagnosis("sandbox", "warning", f"it is off for {those('off')}, whose agents {exposed}", fix)
