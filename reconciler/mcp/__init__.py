"""The tools that a coordinating agent gets over MCP."""
