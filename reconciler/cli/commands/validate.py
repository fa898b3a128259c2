"""Check reconciler.yaml and pipelines. It writes nothing and needs no credentials."""

import argparse
import os
from pathlib import Path

from reconciler.cli.output import complain, print_json, say
from reconciler.config.catalog import SETTINGS_FILE, pipeline_paths, refuse_shared_ids
from reconciler.config.findings import Diagnostic, Invalid, errors_in
from reconciler.config.guards.text import count
from reconciler.errors import Refused
from reconciler.store.layout import find_root


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="default: every file of the workspace")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")


def _root_of(path: Path, directory: str) -> Path | None:
    for start in (path.parent, directory):
        try:
            return find_root(start)
        except Refused:
            continue
    return None


def _check(root: Path | None, paths: list[Path]) -> list[Diagnostic]:
    from reconciler.config.validate import check_settings, load_pipeline

    findings: list[Diagnostic] = []
    settings = None
    try:
        if root:
            settings, warnings = check_settings(root / SETTINGS_FILE)
            findings += warnings
    except Invalid as invalid:
        findings += invalid.findings
    # Outside a workspace, a pipeline's files must stay within the folder above its own.
    files = [load_pipeline(root or path.parent.parent, path, settings) for path in paths if path.name != SETTINGS_FILE]
    return findings + [finding for file in refuse_shared_ids(files) for finding in file.findings]


def run(args: argparse.Namespace) -> int:
    from reconciler.config.backlog import SUFFIXES

    groups: dict[Path | None, list[Path]] = {}
    names: list[str] = args.files
    for name in names:
        if name.lower().endswith(SUFFIXES):
            raise Refused(f"{name} is no pipeline. To check a task file, run `reconcile dispatch --dry-run` on it")
        given = Path(name if os.path.lexists(name) else os.path.join(args.directory, name))
        path = given.parent.resolve() / given.name
        if path not in (group := groups.setdefault(_root_of(path, args.directory), [])):
            group.append(path)
    if not groups:
        root = find_root(args.directory)
        groups[root] = [root / SETTINGS_FILE, *pipeline_paths(root)]
    findings = [finding for root, paths in groups.items() for finding in _check(root, paths)]

    errors = len(errors_in(findings))
    for finding in findings:
        complain((str(finding), "red" if finding.severity == "error" else "yellow"))
    if args.json:
        print_json({"findings": findings})
    else:
        checked = count(sum(map(len, groups.values())), "file")
        totals = f"{count(errors, 'error')}, {count(len(findings) - errors, 'warning')}" if findings else "all valid"
        say(f"Checked {checked}: {totals}.")
    return 1 if errors or (args.strict and findings) else 0
