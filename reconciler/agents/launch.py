"""How an attempt is started, on this machine or on a worker's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler import durable
from reconciler.agents.attempt_spec import Brief, Places
from reconciler.agents.dialects import dialect_of
from reconciler.agents.environment import only_allowed
from reconciler.process.launcher import Launch
from reconciler.spec.compiled import Argv

if TYPE_CHECKING:
    from reconciler.agents.sandbox import Walls

_INTERPRETER = r"(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl"


def located(command: Argv, root: Path) -> Argv:
    """A team's program, or its interpreter's script, is the workspace's file where there is one.

    A clone may lack it, or hold a version that the agent under review has written.
    """
    words = list(command)
    places = [0] if words and "/" in words[0] else []
    if words and re.fullmatch(_INTERPRETER, os.path.basename(words[0])):
        places += [index for index, word in enumerate(words) if index and not word.startswith("-")][:1]
    for index in places:
        if os.path.isfile(root / words[index]):
            words[index] = str(root / words[index])
    return tuple(words)


def build_launch(brief: Brief, places: Places, environment: Mapping[str, str], walls: Walls | None = None) -> Launch:
    """The agent gets the allowed part of `environment`. With `walls` it runs in the sandbox: ask `is_on` first.

    The workdir and the prompt must be in place.
    """
    dialect = dialect_of(brief.agent)
    env = only_allowed(environment, (*dialect.variables, *brief.env))
    env |= {
        "RECONCILE_TASK": brief.task,
        "RECONCILE_ATTEMPT": str(brief.attempt),
        "RECONCILE_HEARTBEAT": str(places.heartbeat),
        "RECONCILE_RESULT": str(places.result),
    }
    if brief.scope and brief.prompted:
        import json

        from reconciler.agents.tool_rules import tool_rules

        scratch = [places.exchange, *(walls.writable if walls else map(Path, map(os.path.expanduser, brief.writable)))]
        rules = tool_rules(brief.scope, places.workdir, scratch, sandboxed=walls is not None)
        durable.replace(places.tool_rules, json.dumps(rules).encode())
        env["RECONCILE_SCOPE"] = str(places.tool_rules)
    argv = dialect.argv(brief, places, env, sandboxed=walls is not None)
    if walls is not None:
        from reconciler.agents.sandbox import confine

        walls = walls.opened(
            writable=filter(None, [places.exchange, dialect.home(env)]),
            readable=[places.tool_rules, *dialect.settings(places, env)],
        )
        argv = confine(argv, places.workdir, env, walls)
    return Launch(
        argv=argv,
        cwd=str(places.workdir),
        env=env,
        timeout_s=brief.timeout_s,
        grace_s=brief.grace_s,
        stdin=str(places.prompt) if brief.prompted else None,
        stdout=str(places.log),
        stderr=str(places.error_log) if brief.prompted else None,
        result=str(places.result),
        folders=[str(places.exchange)],
        syncs=bool(brief.scope or brief.prompted),
    )
