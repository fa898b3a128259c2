"""What a strict sandbox needs of the operator's environment. Each raises Refused, and the task then waits."""

import re
from collections.abc import Mapping
from pathlib import Path

from reconciler.agents.dialects import dialect_of
from reconciler.config.settings import TeamSettings
from reconciler.errors import Refused
from reconciler.sandbox.environment import home_of, only_allowed
from reconciler.sandbox.strict.vendors import Access, cli_of, find_access, unsupported_login


def checked_access(team: TeamSettings, environment: Mapping[str, str]) -> list[Access]:
    """Tries all of them, and gives how the team's agent would reach each vendor."""
    real_home(environment)
    operators_proxies(environment)
    allowed = only_allowed(environment, (*dialect_of(team.agent, team.command or ()).variables, *team.env))
    return list(find_access(cli_of(team.agent, team.command or ()), team.args, allowed, environment))


def check_login(team: TeamSettings, environment: Mapping[str, str]) -> None:
    """An operator who writes `sandbox: strict` lists what such a login needs. Under the default, nobody has."""
    if team.sandbox_is_default and (reason := unsupported_login(cli_of(team.agent, team.command or ()), environment)):
        raise Refused(f"its agent cannot log in under `sandbox: strict`, the default: {reason}")


def real_home(environment: Mapping[str, str]) -> Path:
    home = home_of(environment).resolve()
    if home == Path("/") or not home.is_dir():
        raise Refused(f"`sandbox: strict` needs a home folder to cover, and HOME is {home}")
    return home


def operators_proxies(environment: Mapping[str, str]) -> dict[str, str]:
    """Raises Refused for a kind that we cannot go through, since going round it would not honour it."""
    proxies: dict[str, str] = {}
    for scheme in ("http", "https", "no"):
        names = [f"{scheme}_proxy", f"{scheme.upper()}_PROXY", *(["all_proxy", "ALL_PROXY"] if scheme != "no" else [])]
        if name := next((name for name in names if environment.get(name, "").strip()), None):
            proxies[scheme] = environment[name].strip()
            if scheme != "no" and not re.fullmatch(
                r"(?:http://)?(?:[^/]*@)?(?:[\w.-]+|\[[\w:]+\])(?::\d{1,5})?/?", proxies[scheme]
            ):
                raise Refused(
                    f"`sandbox: strict` can go only through a proxy such as http://HOST:PORT; {name} is not one"
                )
    return proxies
