"""A declarative reconciler for teams of AI coding agents.

The `reconcile` command, its JSON and its files are the interface. Every module in this package is private.
"""

__version__ = "0.3.0"
__all__ = ["__version__"]
