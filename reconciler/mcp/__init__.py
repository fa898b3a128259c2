"""The tools that a coordinating agent gets over MCP.

`tools.py` defines them, in the words that the model reads, and `server.py` offers them on stdio. An agent may do less
than a person, which `dispatch.py` and the door enforce.
"""
