"""Start a workspace: settings, an example pipeline and the schemas. No file is overwritten."""

import argparse
from pathlib import Path

from reconciler.cli.claude_settings import SETTINGS, install_prompt_hook
from reconciler.cli.output import print_json, say
from reconciler.cli.starter import write_starter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR")
    parser.add_argument("--hooks", action="store_true", help=f"add the hook that shows open promises to {SETTINGS}")


def run(args: argparse.Namespace) -> None:
    root = Path(args.directory, args.folder).resolve()
    hooked = [SETTINGS] if args.hooks and install_prompt_hook(root) else []
    written = write_starter(root) + hooked
    if args.json:
        print_json({"written": written})
        return
    for name in written:
        say(("+ ", "green"), name)
    if "pipelines/hello.yaml" in written:
        say("Try it: ", ("reconcile run hello --wait", "bold"))
    elif not written:
        say("This is a workspace already" + (", and it has the hook." if args.hooks else "."))
