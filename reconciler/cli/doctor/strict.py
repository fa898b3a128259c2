"""Whether the strict sandbox works, and what it leaves in each team's hands."""

import re
from collections.abc import Iterator, Mapping

from reconciler.agents.dialects import dialect_of
from reconciler.agents.own_sandbox import BUBBLEWRAP_FIX
from reconciler.agents.trial import trial_sandbox
from reconciler.cli.doctor import Diagnosis
from reconciler.cli.package_hosts import package_hosts
from reconciler.cli.project_kinds import kinds_of
from reconciler.config.settings import TeamSettings
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.sandbox import bubblewrap
from reconciler.sandbox.environment import allowed_environment, home_of, indexes_with_logins
from reconciler.sandbox.strict import vendors
from reconciler.sandbox.strict.confinement import untrusted_places
from reconciler.sandbox.strict.indexes import files_with_logins
from reconciler.sandbox.strict.preconditions import checked_access, operators_proxies, real_home
from reconciler.sandbox.strict.renewal import saved_login
from reconciler.store.context import Context, without_our_secrets
from reconciler.tasks.model.attempt import ExecutorKind

_SECRET_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)(?:_ID)?$|SECRET")
_OPT_OUT = (
    "Or opt out: give the team `sandbox: auto`, with which its agents and checks can read your keys and reach any "
    "host, and run as you where bubblewrap does not work"
)


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    context = reconciler.context
    settings, operator = context.settings, without_our_secrets(context)
    teams = {name: team for name, team in settings.teams.items() if team.sandbox == "strict"}
    yield from _check_hosts(context, [name for name, team in teams.items() if team.sandbox_is_default])
    agents = [name for name, team in teams.items() if team.takes_prompts and _starts_here(team)]
    scripts = [name for name, team in teams.items() if not team.takes_prompts and _starts_here(team)]
    repository = settings.repository
    verifies_here = not settings.temporal.verify_queue
    elsewhere = [
        name for name, team in teams.items() if not _starts_here(team) and (verifies_here or repository.health_probe)
    ]
    has_checks = repository.health_probe or repository.verify or repository.required_verify
    held = (
        (agents, "the tasks of {}", True),
        (elsewhere, "the checks of {}", bool(has_checks)),
        (scripts, "any step of {} that has a scope", False),
    )
    work = " and ".join(words.format(", ".join(names)) for names, words, _ in held if names)
    is_needed = any(is_needed for names, _, is_needed in held if names)
    if work and (obstacle := machine_obstacle(operator, work, is_error=is_needed)):
        yield obstacle
        return
    for name in (*scripts, *agents):
        try:
            yield from _check_team(context, name)
        except Refused as refusal:
            yield Diagnosis(f"strict {name}", "error", str(refusal), f"mend that. {_OPT_OUT}")


def _starts_here(team: TeamSettings) -> bool:
    executor = ExecutorKind.of(team, team.agent)
    return executor.starts_process and executor.shares_disk


def machine_obstacle(environment: Mapping[str, str], held: str, *, is_error: bool = True) -> Diagnosis | None:
    """What keeps this machine from making any strict sandbox. `held` says what waits for it."""
    problem, fix = bubblewrap.why_unavailable(strict=True), BUBBLEWRAP_FIX
    try:
        real_home(environment)
        operators_proxies(environment)
    except Refused as refusal:
        problem, fix = (problem, fix) if problem else (str(refusal), "change that variable where ticks see it")
    if problem is None:
        return None
    return Diagnosis(
        "strict", "error" if is_error else "warning", f"{problem}, so {held} will wait", f"{fix}. {_OPT_OUT}"
    )


def login_obstacle(name: str, cli: str, environment: Mapping[str, str]) -> Diagnosis | None:
    """What keeps this CLI from logging in, for a team that has the strict sandbox by default."""
    if (reason := vendors.unsupported_login(cli, environment)) is None:
        return None
    detail = f"{reason}, which no gateway can stand in for, so the tasks of {name} will wait"
    fix = f"use an API key; or give team {name} `sandbox: strict`, with the login's `hosts` and `readable` files"
    return Diagnosis(f"strict {name}", "error", detail, f"{fix}. {_OPT_OUT}")


def _check_hosts(context: Context, names: list[str]) -> Iterator[Diagnosis]:
    """A team that names neither a sandbox nor `hosts` may have been written when the default reached every host."""
    teams, repository, folder = context.settings.teams, context.settings.repository, context.layout.repository
    checks = (*repository.verify, *repository.required_verify)
    names = [name for name in names if not teams[name].hosts]
    if not (names and (repository.setup or checks)):
        return
    # A script or a Makefile does not say what it installs, but the project's files do.
    kinds = [kind.name for kind in kinds_of(folder)] if repository.setup else []
    reach = package_hosts(folder, kinds, (*repository.setup, *checks), without_our_secrets(context))
    for name in names:
        if reach.hosts or not set(reach.ports) <= set(teams[name].ports):
            lines = reach._replace(ports=list(dict.fromkeys((*teams[name].ports, *reach.ports)))).settings
            detail = "it has the strict sandbox by default, in which setup and verify cannot reach their package index"
            fix = f"give team {name} {' and '.join(f'`{line}`' for line in lines)}"
            yield Diagnosis(f"strict {name}", "warning", detail, fix)


def _check_index_logins(context: Context, name: str) -> Iterator[Diagnosis]:
    team, operator = context.settings.teams[name], without_our_secrets(context)
    hosts = [*team.hosts, *(f"{host}:{port}" for port in team.ports for host in ("localhost", "127.0.0.1"))]
    shown = [context.layout.resolve(path) for path in (*team.readable, *team.writable)]
    files = files_with_logins(operator, hosts)
    left_out = {
        "readable": [f"~/{file}" for file in files if not any(map((home_of(operator) / file).is_relative_to, shown))],
        "env": [each for each in indexes_with_logins(operator) if each not in allowed_environment(context, team.env)],
    }
    for setting, entries in left_out.items():
        if listed := ", ".join(entries):
            detail = f"the sandbox leaves out the package index's login in {listed}"
            fix = f"if installing needs it, add {listed} to teams.{name}.{setting}. The agent can then read it too"
            yield Diagnosis(f"strict {name}", "warning", detail, f"{fix}, so use a token that can only download")


def _check_team(context: Context, name: str) -> Iterator[Diagnosis]:
    team, title, operator = context.settings.teams[name], f"strict {name}", without_our_secrets(context)
    accesses = checked_access(team, operator)
    reached = [vendors.host_of(access) for access in accesses if access.upstream]
    reached += [*team.hosts, *(f"localhost:{port}" for port in team.ports)]
    keys = "its API key stays outside, and " if any(access.headers for access in accesses) else ""
    for access in accesses:
        if access.login and access.keeps_login:
            keys = "its login stays outside, and "
            untrusted = untrusted_places(context, trial_sandbox(context, name))
            if not saved_login(access.name, access.login, team.command or (), operator, untrusted).renewal:
                detail = f"its login cannot be renewed, since there is no `{access.name}` that agents cannot change"
                yield Diagnosis(title, "warning", detail, f"npm install -g {dialect_of(access.name).package}")
        elif access.login:
            reached += (hosts := vendors.VENDORS[access.name].login_hosts)
            detail = (
                f"it has an organisation's login, which cannot be kept outside: the agent can read and replace "
                f"{access.login}, and use it at {', '.join(hosts)}. Only its own count holds it to its budget"
            )
            yield Diagnosis(title, "warning", detail, "give it an API key, which the agent never sees")
    yield Diagnosis(title, "ok", f"{keys}it reaches {', '.join(reached) or 'no host'}")
    cli = vendors.cli_of(team.agent, team.command or ())
    if team.sandbox_is_default and (obstacle := login_obstacle(name, cli, operator)):
        yield obstacle
    elif reason := vendors.unsupported_login(cli, operator):
        fix = f"use an API key, or add that provider's hosts to teams.{name}.hosts and its files to `readable`"
        yield Diagnosis(title, "warning", f"{reason}, which no gateway can stand in for", fix)
    if team.agent == "acp" and not reached:
        detail = "its agent reaches no model, and does not see a login or settings that it has saved in the home folder"
        fix = f"name its API key, such as ANTHROPIC_API_KEY, in teams.{name}.env, or its provider's host in `hosts`"
        yield Diagnosis(title, "warning", detail, f"{fix}. {_OPT_OUT}")
    named = allowed_environment(context, (*team.env, *dialect_of(team.agent, team.command or ()).variables))
    if held := sorted(filter(_SECRET_NAME.search, vendors.without_keys(named, accesses))):
        detail = f"its agent can read {', '.join(held)}, and send that to any listed host"
        yield Diagnosis(title, "warning", detail, f"unset what it does not need, or take it out of teams.{name}.env")
    yield from _check_index_logins(context, name) if team.takes_prompts else ()
    if missing := [path for path in team.readable if not context.layout.resolve(path).exists()]:
        yield Diagnosis(title, "warning", f"teams.{name}.readable names {', '.join(missing)}, which does not exist")
