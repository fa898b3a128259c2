"""Where our sandbox is off, Codex uses its own. That is bubblewrap too, and where it fails, so does every command."""

import subprocess
from collections.abc import Mapping

from reconciler.agents.dialects import dialect_of
from reconciler.config.guards.text import one_line
from reconciler.tasks.model.attempt_spec import AttemptSpec

BUBBLEWRAP_FIX = (
    "install bubblewrap (`apt install bubblewrap`), and allow it user and network namespaces. "
    "On Ubuntu 24.04: `sudo apt install apparmor-profiles`, "
    "`sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/`, and "
    "`sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`. In a container, its security options decide"
)
FIX = (
    f"{BUBBLEWRAP_FIX}. "
    "Or, where the whole machine is the sandbox, give the team `args: [--sandbox, danger-full-access]`"
)


def why_broken(spec: AttemptSpec, env: Mapping[str, str]) -> str | None:
    """A program that is missing or fails for another reason is left for its real start to find."""
    trial = dialect_of(spec.agent, spec.command).own_sandbox_trial(spec)
    if trial is None:
        return None
    try:
        done = subprocess.run(trial, env=env, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    lines = done.stderr.decode(errors="replace").splitlines() if done.returncode else []
    said = next((line for line in lines if "bwrap" in line or "bubblewrap" in line), None)
    return (
        said and f"{spec.agent}'s own sandbox does not work here, so each of its commands would fail: {one_line(said)}"
    )
