"""Start a workspace, with settings for the agents and the project that it finds. No file is overwritten."""

import argparse
import shlex
from pathlib import Path

from reconciler.cli.claude_settings import SETTINGS, install_prompt_hook
from reconciler.cli.output import print_json, say
from reconciler.cli.starter import Starter, find_starter, write_starter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR")
    parser.add_argument("--hooks", action="store_true", help=f"add the hook that shows open promises to {SETTINGS}")


def _say_found(starter: Starter) -> None:
    teams = ", ".join(f"{team} is {agent}" for team, agent in starter.agents.items())
    say(("Agents: ", "bold"), teams or "no claude, codex or gemini is on PATH; name yours as dev1 in reconciler.yaml")
    checks = [shlex.join(command) for kind in starter.kinds for command in kind.verify]
    say(("Checks: ", "bold"), "; ".join(checks) or "no tests were found; set repository.verify in reconciler.yaml")
    say("Try it: ", ("reconcile doctor --trial" if checks else "reconcile run hello --wait", "bold"))


def run(args: argparse.Namespace) -> None:
    root = Path(args.directory, args.folder).resolve()
    hooked = [SETTINGS] if args.hooks and install_prompt_hook(root) else []
    starter = find_starter(root)
    written = write_starter(root, starter) + hooked
    if args.json:
        print_json({"written": written, "teams": starter.agents, "kinds": [kind.name for kind in starter.kinds]})
        return
    for name in written:
        say(("+ ", "green"), name)
    if "reconciler.yaml" in written:
        _say_found(starter)
    elif not written:
        say("This is a workspace already" + (", and it has the hook." if args.hooks else "."))
