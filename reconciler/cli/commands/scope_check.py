"""Check a task's changes, or a list of paths, against its frozen scope. Exits 1 if any is outside."""

import argparse
import posixpath
import sys
from pathlib import Path

from reconciler.checks.model.evidence import Violation
from reconciler.cli.output import columns, print_json, say
from reconciler.cli.session import scoped_task
from reconciler.config.limits import FILE_BYTES_MAX
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.merge.handlers import guard
from reconciler.merge.handlers.views import task_violations
from reconciler.store.context import Context
from reconciler.store.layout import find_owning_root
from reconciler.tasks.model.task import scope_of
from reconciler.tasks.model.view import TaskView


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("file", nargs="?", metavar="FILE", help="paths in the repository, one a line; - for stdin")


def _lines(args: argparse.Namespace) -> list[str]:
    if args.file == "-":
        data = sys.stdin.buffer.read(FILE_BYTES_MAX + 1)
    else:
        path = Path(args.file) if Path(args.file).exists() else Path(args.directory, args.file)
        # A shell's <(...) has a writer. A named pipe may never get one.
        if path.is_fifo() and not path.is_relative_to("/dev"):
            raise Refused(f"{args.file} is a named pipe; pass - and redirect it to stdin")
        with open(path, "rb") as file:
            data = file.read(FILE_BYTES_MAX + 1)
    if len(data) > FILE_BYTES_MAX:
        raise Refused(f"{args.file} is larger than the limit of {FILE_BYTES_MAX // 1024:,} KiB")
    try:
        text = data.decode("utf-8-sig").replace("\0", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise Refused(f"{args.file} is not UTF-8; save it as that") from None
    return [line.strip() for line in text.split("\n") if line.strip()]


def _unquoted(line: str) -> str:
    """Git prints a name that is not plain ASCII in quotes, with octal escapes."""
    if len(line) < 2 or line[0] != '"' or line[-1] != '"':
        return line
    return line[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _listed_violations(context: Context, task: TaskView, lines: list[str]) -> list[Violation]:
    inside = (f"{context.layout.clones / task.id}/", f"{context.layout.repository_of(task)}/")
    paths = [posixpath.normpath(_unquoted(line)) for line in lines]
    paths = [path.removeprefix(inside[0]).removeprefix(inside[1]) for path in paths]
    outside = {path: "paths" for path in paths if f"{path}/".startswith(("/", "../"))}
    return guard.as_violations(
        guard.judge_paths(context, context.layout.repository_of(task), scope_of(task), paths) | outside
    )


def run(args: argparse.Namespace) -> int:
    with Reconciler(find_owning_root(args.directory)) as reconciler:
        context, task = reconciler.context, scoped_task(reconciler.look(), args.task)
        violations = _listed_violations(context, task, _lines(args)) if args.file else task_violations(context, task)
    if args.json:
        print_json({"violations": violations})
    elif violations:
        columns([(found.rule, "red"), found.meaning] for found in violations)
    else:
        say((f"Within the scope of {task.id}.", "green"))
    return 1 if violations else 0
