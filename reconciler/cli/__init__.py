"""The command line.

`main.py` finds a command: a module in `commands/`, or a row of `decisions.py` if it only sends a request. `session.py`
opens the workspace. Everything is printed through `output.py`, so that other people's text stays text. `doctor/` has
one module for each thing that it checks.
"""
