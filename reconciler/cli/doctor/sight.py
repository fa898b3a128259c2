"""What a team's agent sees of the machine's files."""

import os

from reconciler.agents.launch import located
from reconciler.agents.trial import trial_launch
from reconciler.errors import Refused
from reconciler.sandbox import bubblewrap
from reconciler.sandbox.view import Kind, view_in
from reconciler.store.context import Context

_ACCESS = {
    Kind.READ: "read",
    Kind.WRITE: "write",
    Kind.OWN: "private",
    Kind.LAYERED: "read, with private writes",
    Kind.EMPTY: "empty",
    Kind.DEVICES: "private",
    Kind.PROCESSES: "private",
}


def paths_seen(context: Context, name: str) -> list[dict[str, str]]:
    """Each path with its access, from the command that would start the agent. The innermost path decides."""
    if (team := context.settings.teams.get(name)) is None:
        raise Refused(f"there is no team {name}; the teams are {', '.join(context.settings.teams)}")
    if not bubblewrap.is_on(team.sandbox):
        return [{"path": "/", "access": "write"}]
    command = located(team.command or (team.agent,), context.layout.root)
    with trial_launch(context, name, command) as launch:
        mounts = view_in(launch.argv).mounts
    access = {path: _ACCESS[kind] for path, (kind, _) in mounts.items() if kind is not Kind.LINK}
    # A login that the agent must renew is the operator's own file, although it is mounted as the task's are.
    shared = (path for path, (kind, sources) in mounts.items() if kind is Kind.OWN and os.path.isfile(sources[0]))
    access |= dict.fromkeys(shared, "write")
    if mounts["/tmp"].kind is Kind.EMPTY:
        access["/tmp"] = "private"
    access["(the task's clone)"] = access.pop(launch.cwd)
    # The rest of the trial's folder stands for files that each attempt has of its own.
    trial = launch.cwd.rpartition("/")[0]
    return [{"path": path, "access": access[path]} for path in sorted(access) if not path.startswith(f"{trial}/")]
