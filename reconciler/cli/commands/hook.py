"""Run one of Claude Code's hooks, which reads its JSON on stdin."""

import argparse

from reconciler.cli.entry import HOOKS, run_hook


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=HOOKS)


def run(args: argparse.Namespace) -> int:
    return run_hook(args.name, ["-C", args.directory])
