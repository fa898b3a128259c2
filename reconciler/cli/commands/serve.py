"""Serve the dashboard on this machine's loopback address.

Its token is RECONCILE_WEB_TOKEN, of at least 16 characters, or else a new one, which is printed. It does not tick: run
`reconcile watch` too.
"""

import argparse
import contextlib

from reconciler.cli.output import print_json, say
from reconciler.cli.session import needing_extra
from reconciler.store.layout import find_root


def port(text: str) -> int:
    if not 0 <= (number := int(text)) <= 65535:
        raise ValueError(text)
    return number


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=port, default=8377, metavar="N", help="default: 8377; 0 picks a free one")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="the host name of your own proxy or tunnel"
    )


def run(args: argparse.Namespace) -> None:
    with needing_extra("web"):
        from reconciler.web.server import serve

    def announce(url: str) -> None:
        if args.json:
            print_json({"url": url})
        else:
            say("The dashboard is at ", (url, "bold"))
            say("Keep that link to yourself." if "?" in url else "Sign in with RECONCILE_WEB_TOKEN.")

    with contextlib.suppress(KeyboardInterrupt):
        serve(find_root(args.directory), args.port, args.allow_host, announce)
