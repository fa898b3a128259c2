"""A small program that takes one turn with an agent over the Agent Client Protocol.

An agent cannot be adopted through its pipes, so this holds them, under the attempt's supervisor and inside the sandbox.
To the reconciler it looks like any agent CLI: a prompt on stdin, and events as JSON lines on stdout. It only reports.
What the events mean is for `agents/dialects/acp_stream.py` to say.
"""

import sys
from importlib.util import find_spec


def main(argv: list[str]) -> None:
    if find_spec("acp") is None:
        print("`agent: acp` needs the ACP extra: pip install 'agent-reconciler[acp]'", file=sys.stderr)
        sys.exit(127)  # As for any program that is missing.
    from reconciler.acp_client.turn import take_turn

    take_turn(argv)
