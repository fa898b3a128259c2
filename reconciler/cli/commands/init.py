"""Start a workspace: settings, an example pipeline and the schemas. No file is overwritten."""

import argparse
from pathlib import Path

from reconciler.cli.output import print_json, say
from reconciler.cli.starter import write_starter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR")


def run(args: argparse.Namespace) -> None:
    written = write_starter(Path(args.directory, args.folder).resolve())
    if args.json:
        print_json({"written": written})
        return
    for name in written:
        say(("+ ", "green"), name)
    if "pipelines/hello.yaml" in written:
        say("Try it: ", ("reconcile run hello --wait", "bold"))
    elif not written:
        say("This is a workspace already.")
