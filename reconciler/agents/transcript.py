"""Turns an agent's output into something that a person can read."""

import io

from reconciler.agents.dialects import dialect_of


def readable(agent: str, output: str) -> str:
    """For whole lines of the output of an agent, named as in `Team.agent`."""
    return "".join(dialect_of(agent).narrate(io.StringIO(output)))
