"""Serve MCP on stdin and stdout, so that a coordinating agent can hand out work."""

import argparse

from reconciler.cli.session import needing_extra
from reconciler.store.layout import find_root


def run(args: argparse.Namespace) -> None:
    with needing_extra("mcp"):
        from reconciler.mcp.server import serve

    serve(find_root(args.directory))
