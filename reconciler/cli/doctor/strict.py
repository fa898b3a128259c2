"""Whether the strict sandbox works, and what it leaves in each team's hands."""

import re
from collections.abc import Iterator

from reconciler.agents import sandbox
from reconciler.agents.dialects import dialect_of
from reconciler.agents.environment import allowed_environment
from reconciler.agents.strict import vendors
from reconciler.agents.strict.preconditions import checked_access
from reconciler.cli.doctor import Diagnosis
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.workspace.context import Context, without_our_secrets

_SECRET_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)(?:_ID)?$|SECRET")
_FIX = (
    "install bubblewrap, and allow it user and network namespaces: on Ubuntu through AppArmor's bwrap-userns-restrict"
)


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    context = reconciler.context
    names = [name for name, team in context.settings.teams.items() if team.sandbox == "strict" and not team.task_queue]
    if names and (problem := sandbox.why_unavailable(strict=True)):
        yield Diagnosis("strict", "error", f"{problem}, so the tasks of {', '.join(names)} will wait", _FIX)
        return
    for name in names:
        try:
            yield from _check_team(context, name)
        except Refused as refusal:
            yield Diagnosis(f"strict {name}", "error", str(refusal))


def _check_team(context: Context, name: str) -> Iterator[Diagnosis]:
    team, title, operator = context.settings.teams[name], f"strict {name}", without_our_secrets(context)
    accesses = checked_access(team, operator)
    reached = [vendors.host_of(access) for access in accesses if access.upstream]
    reached += [*team.hosts, *(f"localhost:{port}" for port in team.ports)]
    keys = "its API key stays outside, and " if any(access.headers for access in accesses) else ""
    for access in accesses:
        if access.login and not access.headers:
            reached += (hosts := vendors.VENDORS[access.name].login_hosts)
            detail = (
                f"it has a subscription login, which cannot be kept outside: the agent can read and replace "
                f"{access.login}, and use it at {', '.join(hosts)}. Only its own count holds it to its budget"
            )
            yield Diagnosis(title, "warning", detail, "give it an API key, which the agent never sees")
    yield Diagnosis(title, "ok", f"{keys}it reaches {', '.join(reached) or 'no host'}")
    if reason := vendors.unsupported_login(team.agent, operator):
        fix = f"use an API key, or add that provider's hosts to teams.{name}.hosts and its files to `readable`"
        yield Diagnosis(title, "warning", f"{reason}, which no gateway can stand in for", fix)
    if team.agent == "acp" and not reached:
        detail = "its agent reaches no model, and does not see a login or settings that it has saved in the home folder"
        fix = f"name its API key, such as ANTHROPIC_API_KEY, in teams.{name}.env, or its provider's host in `hosts`"
        yield Diagnosis(title, "warning", detail, fix)
    named = allowed_environment(context, (*team.env, *dialect_of(team.agent, team.command or ()).variables))
    if held := sorted(filter(_SECRET_NAME.search, vendors.without_keys(named, accesses))):
        detail = f"its agent can read {', '.join(held)}, and send that to any listed host"
        yield Diagnosis(title, "warning", detail, f"unset what it does not need, or take it out of teams.{name}.env")
    if missing := [path for path in team.readable if not context.layout.resolve(path).exists()]:
        yield Diagnosis(title, "warning", f"teams.{name}.readable names {', '.join(missing)}, which does not exist")
