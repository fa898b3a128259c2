"""What the front ends share, so that the command line, the dashboard and MCP give the same answers.

`views.py` builds the JSON of `status` and `show`, with parts from the modules beside it. These only read, and take no
lock. `door.py` is the one way to change anything: it takes the writer lock, submits a request, and ticks if that is
safe.
"""
