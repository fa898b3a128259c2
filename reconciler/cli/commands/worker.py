"""Run attempts from a Temporal task queue, until interrupted.

The current folder, or -C DIR, is the worker's own: steps with no scope run there, and its files go under state/.
A reconciler.yaml in it may give the `temporal` settings and an `env_file`.
"""

import argparse
import os
from pathlib import Path

from reconciler.cli.output import complain
from reconciler.config.catalog import SETTINGS_FILE
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.integrations.temporal.executor import INSTALL_HINT, is_installed
from reconciler.store.context import Context


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("it must be a whole number, 1 or more")
    return int(text)


def _name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it must not be empty")
    return text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task-queue", required=True, type=_name, metavar="Q", help="a team's task_queue")
    parser.add_argument("--address", type=_name, metavar="HOST:PORT", help="default: temporal.address")
    parser.add_argument("--namespace", type=_name, metavar="NAME", help="default: temporal.namespace")
    parser.add_argument("--slots", type=_positive, default=8, metavar="N", help="attempts at once (default: 8)")
    parser.add_argument("--remote", metavar="URL", help="the git remote, if the reconciler's URL does not work here")


def run(args: argparse.Namespace) -> None:
    if not is_installed():
        raise Refused(f"a worker needs the Temporal library: {INSTALL_HINT}")
    from reconciler.config.settings_file import SettingsFile, freeze_settings
    from reconciler.config.validate import load_settings
    from reconciler.integrations.temporal.worker import serve

    folder = Path(args.directory).resolve()
    if not folder.is_dir():
        raise Refused(f"{args.directory} is not a folder")
    own = folder / SETTINGS_FILE
    settings = load_settings(own) if os.path.lexists(own) else freeze_settings(SettingsFile.model_construct(teams={}))
    address, namespace = args.address or settings.temporal.address, args.namespace or settings.temporal.namespace
    settings = replace(settings, temporal=replace(settings.temporal, address=address, namespace=namespace))
    serve(Context(folder, settings), args.task_queue, slots=args.slots, remote=args.remote, tell=complain)
