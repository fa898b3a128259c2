"""Finds the command, runs it, and turns errors into messages and exit codes."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Mapping
from typing import Any

from reconciler import __version__
from reconciler.cli.output import complain, print_json
from reconciler.errors import Interrupted, Refused

_OLDER_FLAGS = {
    "--scan": ["tick"],
    "--run": ["run"],
    "--status": ["status", "--json"],
    "--list": ["list"],
    "--validate": ["validate"],
}
_COMMANDS = os.path.join(os.path.dirname(__file__), "commands")


def _modules() -> list[str]:
    return [name[:-3].replace("_", "-") for name in os.listdir(_COMMANDS) if name[0] != "_" and name[-3:] == ".py"]


def _decisions() -> Mapping[str, Any]:
    from reconciler.cli.decisions import DECISIONS  # An idle tick has no need of the requests.

    return DECISIONS


def _command_names() -> list[str]:
    return sorted([*_modules(), *_decisions()])


def _command(name: str) -> Any:
    """A module of `commands/`, or a row of `decisions.py`. Either has `run`, and may have `configure`."""
    if name in _modules():
        return importlib.import_module(f"reconciler.cli.commands.{name.replace('-', '_')}")
    return _decisions()[name]


def _summary(name: str) -> str:
    return _command(name).__doc__ if name in _modules() else _decisions()[name].summary


def _split(argv: list[str]) -> tuple[str | None, list[str]]:
    """The command's name, if one is given, and the other arguments. Options may come before it."""
    for index, word in enumerate(argv):
        flag, has_value, value = word.partition("=")
        if flag in _OLDER_FLAGS:
            name, *implied = _OLDER_FLAGS[flag]
            return name, [*argv[:index], *implied, *([value] if has_value else []), *argv[index + 1 :]]
        if not word.startswith("-") and argv[index - 1 : index] != ["-C"]:
            return word, [*argv[:index], *argv[index + 1 :]]
    return None, argv


def _parser(name: str | None) -> argparse.ArgumentParser:
    command = _command(name or "tick")
    parser = argparse.ArgumentParser(
        prog=f"reconcile {name}" if name else "reconcile",
        description=_summary(name or "tick"),
        # Left to find the width itself, argparse would import shutil for every command.
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=78),
        allow_abbrev=False,
    )
    if hasattr(command, "configure"):
        command.configure(parser)
    parser.add_argument("-C", dest="directory", metavar="DIR", default=".", help="look for the workspace from DIR")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.set_defaults(command=command)
    return parser


def _parse(argv: list[str]) -> argparse.Namespace:
    name, rest = _split(argv)
    if name is not None and (name in _modules() or name in _decisions()):
        return _parser(name).parse_args(rest)
    parser = _parser(None)
    parser.add_argument("--version", action="version", version=f"agent-reconciler {__version__}")
    if name not in (None, "help"):
        import difflib

        close = difflib.get_close_matches(name or "", _command_names(), n=1)
        parser.error(f"unknown command {name!r}; " + (f"did you mean '{close[0]}'?" if close else "see --help"))
    if name or {"-h", "--help"} & set(rest):
        summaries = (f"  {each:<12} {_summary(each).splitlines()[0]}" for each in _command_names())
        parser.epilog = "commands (each takes --help):\n" + "\n".join(summaries)
        rest = ["--help"]
    return parser.parse_args(rest)


def run(argv: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    args = _parse(argv)
    try:
        return args.command.run(args) or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 0
    except (Refused, Interrupted, OSError, UnicodeError) as error:
        message = "an argument or a file's name is not UTF-8" if isinstance(error, UnicodeError) else str(error)
        complain(message if hasattr(error, "findings") else f"error: {message}")
        if args.json:
            print_json({"error": message, "findings": getattr(error, "findings", [])})
        return 1
    except KeyboardInterrupt:
        return 130
