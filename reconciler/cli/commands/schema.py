"""Write the JSON Schemas for editors, or check that written ones are current."""

import argparse
from pathlib import Path

from reconciler.cli.output import print_json, say
from reconciler.errors import Refused


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default="schemas", metavar="DIR")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a file differs")


def run(args: argparse.Namespace) -> None:
    from reconciler.config.schemas import schema_files

    folder = Path(args.directory, args.folder)
    files = {folder / name: text.encode() for name, text in schema_files().items()}
    stale = [path for path, data in files.items() if not path.is_file() or path.read_bytes() != data]
    if args.check and stale:
        raise Refused(f"out of date: {', '.join(map(str, stale))}. Run `reconcile schema {args.folder}`")
    for path in stale:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[path])
    if args.json:
        print_json({"files": [str(path) for path in files]})
    else:
        say(f"The schemas in {folder} are current.")
