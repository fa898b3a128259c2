"""Where the `reconcile` command starts."""

import sys


def main() -> None:
    from reconciler.cli.main import run

    sys.exit(run(sys.argv[1:]))
