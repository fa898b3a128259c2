"""Start a workspace, with settings for the agents and the project that it finds. No file is overwritten."""

import argparse
import os
import shlex
from pathlib import Path

from reconciler.cli.claude_settings import SETTINGS, install_prompt_hook
from reconciler.cli.doctor import Diagnosis, strict
from reconciler.cli.output import print_json, say
from reconciler.cli.starter import Starter, find_starter, write_starter
from reconciler.config.repositories import key_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR")
    parser.add_argument("--hooks", action="store_true", help=f"add the hook that shows open promises to {SETTINGS}")


def _obstacles(starter: Starter) -> list[Diagnosis]:
    """What keeps the new teams' tasks waiting. Nothing weaker than the strict sandbox is ever written for them."""
    logins = [strict.login_obstacle(team, agent, os.environ) for team, agent in starter.agents.items()]
    return list(filter(None, [strict.machine_obstacle(os.environ, "tasks with a scope"), *logins]))


def _say_found(starter: Starter) -> None:
    teams = ", ".join(f"{team} is {agent}" for team, agent in starter.agents.items())
    say(("Agents: ", "bold"), teams or "no claude, codex or gemini is on PATH; name yours as dev1 in reconciler.yaml")
    for name, project in starter.projects.items():
        checks = "; ".join(map(shlex.join, project.verify))
        missing = f"no tests were found; set {'.'.join(key_of(name))}.verify in reconciler.yaml"
        say((f"Checks of {name}: " if name else "Checks: ", "bold"), checks or missing)
        for note in project.notes:
            say(("Note: ", "yellow"), note)
    for obstacle in _obstacles(starter):
        say(("Sandbox: ", "yellow"), obstacle.detail)
        say(f"Fix: {obstacle.fix}")
    has_checks = any(project.verify for project in starter.projects.values())
    say("Try it: ", ("reconcile doctor --trial" if has_checks else "reconcile run hello --wait", "bold"))


def run(args: argparse.Namespace) -> None:
    root = Path(args.directory, args.folder).resolve()
    hooked = [SETTINGS] if args.hooks and install_prompt_hook(root) else []
    starter = find_starter(root)
    written = write_starter(root, starter) + hooked
    if args.json:
        projects = starter.projects.values()
        found = {
            "teams": starter.agents,
            "kinds": [kind.name for project in projects for kind in project.kinds],
            "notes": [note for project in projects for note in project.notes],
        }
        print_json(
            {"written": written, **found, "sandbox": _obstacles(starter) if "reconciler.yaml" in written else []}
        )
        return
    for name in written:
        say(("+ ", "green"), name)
    if "reconciler.yaml" in written:
        _say_found(starter)
    elif not written:
        say("This is a workspace already" + (", and it has the hook." if args.hooks else "."))
