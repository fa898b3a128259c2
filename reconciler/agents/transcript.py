"""Turns an agent's output into something that a person can read."""


def readable(agent: str, output: str) -> str:
    """For whole lines of the output of an agent, named as in `Team.agent`."""
    return output
