"""Give a team one task for each Markdown file, then tick once."""

import argparse
from pathlib import Path

from reconciler.cli.actions import is_news, show_actions
from reconciler.cli.output import complain, print_json, say
from reconciler.cli.progress import follow
from reconciler.cli.session import add_waive_option, open_workspace, tick_once, waivers_given, warn_if_left_alone
from reconciler.controllers.dispatch import Dispatch
from reconciler.controllers.task.overlap import overlap_warning, overlaps
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.git.commits import require_repository
from reconciler.model.task import Task
from reconciler.spec.compiled import TaskFile
from reconciler.spec.findings import Finding, Invalid
from reconciler.workspace.approvers import user_name
from reconciler.workspace.capabilities import write_capabilities


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--team", required=True)
    parser.add_argument("--id", help="the task's id; default: the file's task_id, or else its name")
    parser.add_argument("--wait", action="store_true", help="follow the tasks to their end; exit 1 unless all are done")
    parser.add_argument("--queue", action="store_true", help="wait for a free slot, where the team has none")
    parser.add_argument("--after", action="append", default=[], metavar="TASK", help="start when TASK is done")
    parser.add_argument("--followup", action="append", default=[], metavar="TEXT", help="a promise to keep afterwards")
    parser.add_argument("--allow-no-scope", action="store_true", help="work in the workspace, with no scope guard")
    add_waive_option(parser)


def _load(args: argparse.Namespace, reconciler: Reconciler) -> tuple[TaskFile, ...]:
    from reconciler.spec.task_file import load_task_file

    if args.id and len(args.files) > 1:
        raise Refused("--id names one task, and there are several files")
    assignments: list[TaskFile] = []
    findings: list[Finding] = []
    for name in args.files:
        path = Path(name) if Path(name).exists() else Path(args.directory, name)
        try:
            assignment, warnings = load_task_file(
                path,
                args.team,
                reconciler.spec.settings,
                task_id=args.id,
                allow_no_scope=args.allow_no_scope,
                waivers=waivers_given(args, reconciler.context),
            )
            assignments.append(assignment)
            findings += warnings
        except Invalid as invalid:
            findings += invalid.findings
    if len(assignments) < len(args.files):
        raise Invalid(findings)
    for warning in findings:
        complain(str(warning))
    return tuple(assignments)


def run(args: argparse.Namespace) -> int:
    with open_workspace(args) as reconciler:
        context, assignments = reconciler.context, _load(args, reconciler)
        if any(assignment.spec.scope for assignment in assignments):
            require_repository(context)
        request = Dispatch(assignments, args.team, user_name(), args.queue, tuple(args.after), tuple(args.followup))
        ids = reconciler.submit(request)
        world = reconciler.look()
        tasks = [task for name in ids if (task := world.records.get(Task, name))]
        for task in tasks:
            write_capabilities(context, task)
        for name, others in overlaps(world.records, tasks).items():
            if others:
                complain(f"warning: {name}: {overlap_warning(others)}")
        if args.json:
            print_json({"ids": ids})
        else:
            say("Dispatched ", (", ".join(ids), "bold"))
        if args.wait:
            return 0 if follow(reconciler, ids, quiet=args.json) else 1
        actions = tick_once(reconciler)
        if not args.json:
            show_actions(list(filter(is_news, actions)))
        warn_if_left_alone(reconciler)
    return 0
