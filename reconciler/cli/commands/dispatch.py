"""Make a task of each Markdown file, or of each new ticket in a folder, then tick once."""

import argparse
import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler.cli.actions import is_news, show_actions
from reconciler.cli.outline import outline, show_outline, show_skipped
from reconciler.cli.output import complain, print_json, say
from reconciler.cli.progress import follow
from reconciler.cli.session import (
    add_waive_option,
    follow_up,
    open_door,
    open_workspace,
    waivers_given,
    warn_if_left_alone,
)
from reconciler.config.guards.text import count
from reconciler.engine.planner import plan
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.merge.handlers.commits import require_repositories
from reconciler.people.controllers.door import Submission
from reconciler.people.handlers.approvers import local_actor
from reconciler.people.model.input_request import HeldTicket
from reconciler.tasks.controllers.budgets import out_of_dollars, today
from reconciler.tasks.controllers.dispatch import Dispatch
from reconciler.tasks.controllers.overlap import has_own_scope, overlap_warning, overlaps
from reconciler.tasks.controllers.preparation import scope_copy
from reconciler.tasks.handlers.capabilities import write_scope_copy
from reconciler.tasks.model.task import Task

if TYPE_CHECKING:
    from reconciler.api.backlog import Backlog

_NAMED_MAX = 10
_COMPARED_MAX = 200


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE|DIR")
    parser.add_argument("--team", help="a team, or a pool such as dev1,dev2; default: the file's")
    parser.add_argument(
        "--dry-run", action="store_true", help="show the order, teams, scopes, checks and budget; write nothing"
    )
    parser.add_argument("--repository", default="", metavar="NAME", help="for files that name none")
    parser.add_argument("--id", help="the task's id; default: the file's task_id, or else its name")
    parser.add_argument("--wait", action="store_true", help="follow the tasks to their end; exit 1 unless all are done")
    parser.add_argument("--queue", action="store_true", help="wait for a free slot, where the team has none")
    parser.add_argument("--after", action="append", default=[], metavar="TASK", help="start when TASK is done")
    parser.add_argument("--followup", action="append", default=[], metavar="TEXT", help="a promise to keep afterwards")
    parser.add_argument("--allow-no-scope", action="store_true", help="work in the workspace, with no scope guard")
    add_waive_option(parser)


def _load(args: argparse.Namespace, reconciler: Reconciler) -> "Backlog":
    from reconciler.api.backlog import InvalidBacklog, note_of_held, read_backlog

    paths = [Path(name) if Path(name).exists() else Path(args.directory, name) for name in args.files]
    if args.id and (len(paths) > 1 or paths[0].is_dir()):
        raise Refused("--id names one task, and there are several files")

    def keep_in_sight(held: list[HeldTicket]) -> None:
        if not args.dry_run and (note := note_of_held(paths, held)).changes_something(reconciler.look()):
            with contextlib.suppress(Refused):  # What refuses this refuses the dispatch too, and says why.
                open_door(reconciler).submit(note)

    try:
        backlog = read_backlog(
            reconciler.look(),
            paths,
            [name.strip() for name in args.team.split(",")] if args.team else [],
            task_id=args.id,
            repository=args.repository,
            allow_no_scope=args.allow_no_scope,
            waivers=waivers_given(args),
        )
    except InvalidBacklog as invalid:
        keep_in_sight(invalid.held)
        raise
    keep_in_sight(backlog.held)
    for warning in backlog.findings:
        complain(str(warning))
    return backlog


def run(args: argparse.Namespace) -> int:
    with open_workspace(args) as reconciler:
        if not args.dry_run:
            reconciler.context.launcher.get_ready(for_own_jobs=True)
        context, backlog = reconciler.context, _load(args, reconciler)
        require_repositories(context, [task.spec for task in backlog.tasks.values()])
        request = Dispatch(
            tuple(backlog.tasks.values()),
            "",
            queue=args.queue or bool(backlog.from_folders),
            after=tuple(args.after),
            followups=tuple(args.followup),
            only_new=frozenset(backlog.from_folders),
        )
        if args.dry_run:
            _preview(args, reconciler, request, backlog)
            return 0
        ids = (door := open_door(reconciler)).submit(request)
        _after_dispatch(reconciler, ids)
        if args.json:
            remarks = {"skipped": backlog.skipped, "recovered": backlog.recovered}
            print_json({"ids": ids} | {key: listed for key, listed in remarks.items() if listed})
        else:
            show_skipped([file.reason for file in backlog.skipped])
            _show_dispatched(ids, backlog)
        if args.wait and ids:
            return 0 if follow(reconciler, ids, quiet=args.json) else 1
        actions = follow_up(door)
        if not args.json:
            show_actions(list(filter(is_news, actions)))
        warn_if_left_alone(reconciler)
    return 0


def _show_dispatched(ids: list[str], backlog: "Backlog") -> None:
    if backlog.recovered:
        why = ". This work had ended already and the ledger had lost it, as after a restore, so it is not run again."
        say("Brought back ", (_some(backlog.recovered), "bold"), why)
    new = [name for name in ids if name not in backlog.recovered]
    say(*(("Dispatched ", (_some(new), "bold")) if new else ("There is no new ticket to dispatch.",)))


def _some(ids: list[str]) -> str:
    return ", ".join(ids[:_NAMED_MAX]) + (f" and {len(ids) - _NAMED_MAX:,} more" if len(ids) > _NAMED_MAX else "")


def _after_dispatch(reconciler: Reconciler, ids: list[str]) -> None:
    world = reconciler.look()
    tasks = [task for name in ids if (task := world.records.get(Task, name))]
    for task in tasks:
        write_scope_copy(reconciler.context, scope_copy(task))
    own = [task for task in tasks if has_own_scope(world.settings, task)]
    overlapping = {name: others for name, others in overlaps(world.records, own[:_COMPARED_MAX]).items() if others}
    for name in list(overlapping)[:_NAMED_MAX]:
        complain(f"warning: {name}: {overlap_warning(overlapping[name])}")
    if len(overlapping) > _NAMED_MAX:
        complain("warning: the scopes of more tasks overlap")


def _preview(args: argparse.Namespace, reconciler: Reconciler, request: Dispatch, backlog: "Backlog") -> None:
    world = reconciler.look()
    decided = plan(
        world, [Submission(local_actor(reconciler.context), request)], only_requests=True
    )  # It refuses whatever the dispatch would.
    made = {each.after.id: each.after for each in decided.mutations if isinstance(each.after, Task)}
    rows, limit = outline(world, request.task_files, made, request.after), world.settings.limits.daily_tokens
    tokens, left = sum(row["token_budget"] for row in rows), max(0, limit - today(world).usage.tokens)
    if args.json:
        budget = {"tokens": tokens, "left_today": left, "daily_limit": limit}
        ids = [row["id"] for row in rows]
        print_json(
            {"ids": ids, "tasks": rows, "budget": budget, "skipped": backlog.skipped, "actions": decided.actions}
        )
        return
    show_outline(rows)
    show_skipped([file.reason for file in backlog.skipped])
    if backlog.recovered:
        say(f"Of these, {_some(backlog.recovered)} had ended already, and would only be brought back.")
    spills = ", so some may wait for another day" if tokens > left else ""
    say(f"{count(len(rows), 'task')}, with a budget of {tokens:,} tokens in all. Today has {left:,} left{spills}.")
    if waits := out_of_dollars(world):
        say(f"Each {waits}.")
    say("Nothing was dispatched or written.")
