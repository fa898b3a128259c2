"""A small program that takes one turn with an agent over the Agent Client Protocol.

An agent cannot be adopted through its pipes, so this holds them, under the attempt's supervisor and inside the sandbox.
To the reconciler it looks like any agent CLI: a prompt on stdin, and events as JSON lines on stdout. It only reports.
What the events mean is for `agents/dialects/acp_stream.py` to say.
"""
