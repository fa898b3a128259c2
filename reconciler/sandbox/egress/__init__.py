"""The only ways out of a strict sandbox: a proxy for listed hosts, listed ports, and a gateway for each API key.

The sandbox has a network of its own, with nothing but loopback. `runner.py` is the command that the attempt's
supervisor starts, and the sandbox is its child. The first thing to run inside opens the listening sockets, hands them
out to the runner, and becomes the agent. The runner accepts on them, and makes its own connections from the real
network. So no helper of ours stays inside, no port is open on the machine, and all of it lasts as long as the attempt,
whatever becomes of the reconciler.

What the runner refuses and counts goes into a journal, a file that the sandbox cannot see.
"""
