"""How each kind of agent is started and understood. A module is named as in `Team.agent`, and has a `DIALECT`."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.stream import Stream
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.session import Session

CLIS = ("claude", "codex", "gemini")


class Dialect:
    """As it stands, that of a plain command: the prompt on stdin, and text on stdout."""

    variables: tuple[str, ...] = ()
    """What it needs from the environment. A name that ends in * is a prefix."""
    package = ""
    """Its name on npm."""
    oldest_version: tuple[int, ...] = ()
    """The oldest release whose output we know how to read."""
    sessions_folder = ""
    login_file = ""
    """These two are within its `home`."""
    warned_before_stop = False
    """Whether the program can wind its agent down, if it hears of a stop before the agent does."""

    def argv(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str], *, sandboxed: bool) -> list[str]:
        return [*spec.command, *spec.args]

    def trial(self, spec: AttemptSpec) -> list[str]:
        """A command that shows whether the program starts. A plain one might set to work, so it is only looked for."""
        if spec.agent in CLIS:
            return [*(spec.command or [spec.agent]), "--version"]
        return ["/bin/sh", "-c", 'found=$(command -v "$0") && [ -x "$found" ] && echo "$found"', spec.command[0]]

    def environment(self, spec: AttemptSpec, env: Mapping[str, str]) -> dict[str, str]:
        """The variables that it needs besides those that it was allowed, or in their place."""
        return {}

    def framed(self, prompt: str) -> str:
        """What it must be sent for the model to get this text as it is."""
        return prompt

    def home(self, env: Mapping[str, str]) -> Path | None:
        """The folder in which it keeps its login and sessions."""
        return None

    def state_folders(self, env: Mapping[str, str]) -> Iterable[Path]:
        """All that it must be able to write, besides its work."""
        return filter(None, [self.home(env)])

    def settings(self, paths: AttemptPaths, env: Mapping[str, str]) -> Iterable[Path]:
        """What it must read and may not change, since that would decide what a later session runs."""
        return ()

    def own_sandbox_trial(self, spec: AttemptSpec) -> list[str] | None:
        """A command that succeeds if the sandbox works which the agent uses where ours is off."""
        return None

    def has_credentials(self, env: Mapping[str, str]) -> bool:
        return True

    def stream(self, log: Path, exchange: Path | None = None, resumes: Session | None = None) -> Stream | None:
        return None

    def narrate(self, lines: Iterable[str]) -> Iterable[str]:
        """Its output for a person to read, in pieces that bring their own line ends."""
        return lines


def dialect_of(agent: str, command: Sequence[str] = ()) -> Dialect:
    """Each is imported when it is first needed. What an ACP agent needs depends on its team's `command`."""
    match agent:
        case "acp":
            from reconciler.agents.dialects.acp import Acp

            return Acp(command)
        case "claude":
            from reconciler.agents.dialects.claude import DIALECT
        case "codex":
            from reconciler.agents.dialects.codex import DIALECT
        case "gemini":
            from reconciler.agents.dialects.gemini import DIALECT
        case _:
            return Dialect()
    return DIALECT


def readable(agent: str, output: str) -> str:
    """Whole lines of an agent's output, made fit to read. The agent is named as in `Team.agent`."""
    return "".join(dialect_of(agent).narrate(io.StringIO(output)))
