"""How an attempt is started, on this machine or on a worker's."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from reconciler import durable
from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.dialects import Dialect, dialect_of
from reconciler.config.compiled import Argv
from reconciler.config.values import replace
from reconciler.process.launcher import Launch, Limits
from reconciler.sandbox.environment import only_allowed
from reconciler.store.context import Context, without_our_secrets
from reconciler.tasks.model.attempt_spec import AttemptSpec

if TYPE_CHECKING:
    from reconciler.sandbox.model import SandboxSpec
    from reconciler.sandbox.presets import Listing
    from reconciler.sandbox.services.hosting import Hosting
    from reconciler.sandbox.strict.confinement import Confinement

_INTERPRETER = r"(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl"
_CPU_CHECK_MAX_S = 15
_TURN_PATIENCE_MAX_S = 60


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


def _own_programs(spec: AttemptSpec, env: Mapping[str, str], checkout: Path | None) -> list[Path]:
    """The team's program with its folder, and our hook, stay the operator's where the sandbox covers the checkout."""
    if checkout is None or not spec.prompted:
        return []
    words = [shutil.which((spec.command or [spec.agent])[0], path=env.get("PATH")) or "", *spec.command]
    named = [Path(word) for word in words if os.path.isabs(word) and os.path.isfile(word)]
    files = [*named, *(path.resolve() for path in named)]
    kept = [path if path.parent == checkout else path.parent for path in files]
    kept += [folder for path in files for folder in path.parents if folder.name == "node_modules"]
    kept += [Path(sys.prefix).resolve(), Path(__file__).resolve().parents[1]] if spec.agent != "command" else []
    return [path for path in kept if checkout in path.parents]


def _with_state_folders(listing: Listing, dialect: Dialect, paths: AttemptPaths, env: Mapping[str, str]) -> Listing:
    """Open what the agent's program must write. A folder that also holds its settings gets a stand-in."""
    from reconciler.sandbox.caches import private_folder
    from reconciler.sandbox.cli_folder import with_stand_in

    settings, kept = set(dialect.settings(paths, env)), (dialect.sessions_folder, dialect.login_file)
    for real in dialect.state_folders(env):
        if real in listing.writable or real not in {path.parent for path in settings}:
            listing = listing.opened(writable=[real], readable=())
        else:
            (real / dialect.sessions_folder).mkdir(parents=True, exist_ok=True)
            own = private_folder(paths.workdir.resolve()) / "cli" / real.name
            listing = with_stand_in(listing, real, own, settings, kept)
    return listing


def write_tool_rules(spec: AttemptSpec, paths: AttemptPaths, writable: Iterable[Path], *, sandboxed: bool) -> None:
    """What the PreToolUse hook reads. Compiling a long scope is slow, so this is best done before the launch."""
    from reconciler.agents.tool_rules import tool_rules

    if spec.scope and spec.prompted:
        rules = tool_rules(spec.scope, paths.workdir, [paths.exchange, *writable], sandboxed=sandboxed)
        durable.replace(paths.tool_rules, json.dumps(rules).encode(), sync=True)


def _mounts_for(context: Context, whose: SandboxSpec, spec: AttemptSpec) -> Listing | None:
    """None where it runs in no sandbox. Raises Refused if it must, and none can be had."""
    if spec.sandbox == "off":
        return None
    from reconciler.sandbox import bubblewrap, presets

    return presets.listing_for(context, whose, strict=False) if bubblewrap.is_on(spec.sandbox) else None


def _hosting(
    context: Context, whose: SandboxSpec, spec: AttemptSpec, paths: AttemptPaths, *, is_sandboxed: bool
) -> Hosting:
    """Admission has waited for the attempt's turn already. A check may have come between, and gets a moment."""
    from reconciler.sandbox.services.hosting import Hosting

    return Hosting(
        whose=whose,
        state=context.layout.state,
        is_sandboxed=is_sandboxed,
        patience_s=min(_TURN_PATIENCE_MAX_S, spec.timeout_s / 4),
        marker=paths.services_marker,
        optional=spec.mends_services,
    )


def launch_for(context: Context, whose: SandboxSpec, spec: AttemptSpec, paths: AttemptPaths) -> Launch:
    """With the sandbox and the limits that its team asks for."""
    if spec.sandbox == "strict":
        from reconciler.sandbox.strict.confinement import confinement

        # Bubblewrap was tried when the attempt was prepared. If it fails now, nothing runs.
        strict = confinement(context, whose, paths.workdir)
        mounts = strict.listing
    else:
        mounts, strict = _mounts_for(context, whose, spec), None
    hosting = _hosting(context, whose, spec, paths, is_sandboxed=mounts is not None) if whose.services else None
    launch = build_launch(spec, paths, without_our_secrets(context), mounts, strict, hosting)
    if spec.resources is None:
        return launch
    from reconciler.sandbox.caches import private_folder

    # Without a scope it works in the workspace, which holds the other tasks' logs and clones too.
    folders = [paths.workdir, paths.exchange, *([private_folder(paths.workdir)] if spec.scope else [])]
    limits = Limits(
        **asdict(spec.resources),
        # Bubblewrap is two, and the proxy and the services' host are one each.
        own_processes=(3 if strict else 2 if mounts else 0) + bool(hosting),
        folders=[*map(str, folders), *([str(strict.home)] if strict else [])],
        skipped=[os.path.realpath(context.layout.state)],
    )
    return replace(launch, limits=limits)


def build_launch(
    spec: AttemptSpec,
    paths: AttemptPaths,
    environment: Mapping[str, str],
    mounts: Listing | None = None,
    strict: Confinement | None = None,
    hosting: Hosting | None = None,
) -> Launch:
    """The agent gets the allowed part of `environment`. With `mounts` it runs in the sandbox: ask `is_on` first.

    The workdir and the prompt must be in place.
    """
    dialect = dialect_of(spec.agent, spec.command)
    env = only_allowed(environment, (*dialect.variables, *spec.env))
    env |= dialect.environment(spec, env)
    env |= {
        "RECONCILE_TASK": spec.task,
        "RECONCILE_ATTEMPT": str(spec.attempt),
        "RECONCILE_HEARTBEAT": str(paths.heartbeat),
        "RECONCILE_RESULT": str(paths.result),
    }
    if spec.plans:
        env["RECONCILE_TASKS"] = str(paths.planned_tasks)
    if spec.scope and spec.prompted:
        if not paths.tool_rules.exists():
            writable = mounts.writable if mounts else map(Path, map(os.path.expanduser, spec.writable))
            write_tool_rules(spec, paths, writable, sandboxed=mounts is not None)
        env["RECONCILE_SCOPE"] = str(paths.tool_rules)
    if strict:
        strict.for_agent(spec, paths, env)
        spec, env = replace(spec, args=(*spec.args, *strict.args)), strict.env
    argv = dialect.trial(spec) if spec.trial else dialect.argv(spec, paths, env, sandboxed=mounts is not None)
    if hosting:
        mounts = mounts and hosting.listed(mounts, [argv])
        if strict:
            strict.listing = hosting.listed(strict.listing, [argv])
        argv = hosting.inside("run", *argv)
    if strict:
        # The CLI's folder is the private home's, so of its settings only those that we wrote are needed.
        ours = [path for path in dialect.settings(paths, env) if path.parent == paths.prompt.parent]
        readable = [paths.tool_rules, *ours, *_own_programs(spec, env, strict.listing.checkout)]
        strict.listing = strict.listing.opened(writable=[paths.exchange], readable=readable)
        argv, env = strict.command(argv, paths.workdir)
    elif mounts is not None:
        from reconciler.sandbox.bubblewrap import confine

        readable = [paths.tool_rules, *dialect.settings(paths, env), *_own_programs(spec, env, mounts.checkout)]
        mounts = _with_state_folders(mounts.opened(writable=[paths.exchange], readable=readable), dialect, paths, env)
        argv = confine(argv, paths.workdir, env, mounts)
    if hosting:
        argv, env = hosting.outside(argv), env | hosting.variables
    return Launch(
        argv=argv,
        cwd=str(paths.workdir),
        env=env,
        timeout_s=spec.timeout_s,
        grace_s=spec.grace_s,
        warns=dialect.warned_before_stop,
        cpu_check_s=min(_CPU_CHECK_MAX_S, spec.stale_s / 4),
        stdin=str(paths.prompt) if spec.prompted else None,
        stdout=str(paths.log),
        stderr=str(paths.error_log) if spec.prompted else None,
        result=str(paths.result),
        folders=[*([str(paths.planned_tasks)] if spec.plans else []), str(paths.exchange)],
        syncs=bool(spec.scope or spec.prompted or spec.plans),
    )
