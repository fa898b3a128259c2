"""Agents' programs: how each is started, and how its output is read.

`launch.py` turns an `AttemptSpec` into a process in its sandbox. A dialect (`dialects/`) knows one program's arguments
and events, and `status.py` reads from those how the attempt is doing. Nothing here decides what follows from that.
"""
