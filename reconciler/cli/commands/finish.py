"""Report an outside worker's task as finished, and follow the report through the scope guard.

Exits 1 if the report or its change is refused.
"""

import argparse
from pathlib import Path

from reconciler.api.views import Views
from reconciler.cli.output import complain, print_json, say, spoken_state
from reconciler.cli.session import complainer, tick_once, warn_if_left_alone
from reconciler.config.guards.text import one_line
from reconciler.core.reason import Cause
from reconciler.core.wording import spoken
from reconciler.engine import loop
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.files import Unreadable, read_regular
from reconciler.integrations.external.incoming import deposit
from reconciler.merge.handlers.views import task_violations
from reconciler.merge.model.change import ChangeState
from reconciler.people.controllers.explain import subject
from reconciler.process.launcher import RESULT_BYTES_MAX
from reconciler.store.context import Context
from reconciler.store.layout import find_owning_root
from reconciler.store.reports import parse_report
from reconciler.tasks.controllers.lookup import find_view
from reconciler.tasks.model.attempt import AttemptState
from reconciler.tasks.model.task import TaskState
from reconciler.tasks.model.view import TaskView

_WAITS_FOR_OTHERS = (
    ChangeState.REVIEWING,
    ChangeState.AWAITING_APPROVAL,
    ChangeState.BLOCKED,
    ChangeState.AWAITING_MERGE,
    ChangeState.AWAITING_DEPENDENCY,
    TaskState.AWAITING_INPUT,
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("--result", metavar="FILE", help="the report, as JSON; default: status ok")
    parser.add_argument("--attempt", type=int, metavar="N", help="refuse the report unless attempt N is the live one")


def _read_result(args: argparse.Namespace) -> bytes:
    if args.result is None:
        return b'{"status": "ok"}\n'
    path = Path(args.result) if Path(args.result).exists() else Path(args.directory, args.result)
    try:
        return read_regular(path, RESULT_BYTES_MAX, follow_links=True)
    except FileNotFoundError:
        raise Refused(f"there is no file {args.result}. Nothing was reported") from None
    except Unreadable as problem:
        raise Refused(f"{args.result} {problem}. Nothing was reported") from None


def _live_task(reconciler: Reconciler, name: str, attempt: int | None) -> TaskView:
    task = subject(reconciler.look(), name)
    if not isinstance(task, TaskView):
        raise Refused(f"{name} is a {task.kind} ({spoken(task.state)}), and only a running task takes a report")
    if task.state != AttemptState.RUNNING or task.cancellation:
        state = "being cancelled" if task.cancellation and not task.final else spoken(task.state)
        raise Refused(f"{name} is {state}, and only a running task takes a report. Nothing was changed")
    if attempt not in (None, task.attempt):
        raise Refused(f"{name} is at attempt {task.attempt}, so a report on attempt {attempt} changes nothing")
    return task


def _follow(reconciler: Reconciler, reported: TaskView) -> None:
    def is_decided() -> bool:
        world = reconciler.look()
        task = find_view(world, reported.id)
        if task is None or task.final or task.attempt != reported.attempt or world.paused:
            return True
        # A worker that is still running is waiting for this very command.
        return task.state in (AttemptState.RUNNING, TaskState.QUEUED, *_WAITS_FOR_OTHERS)

    tick_once(reconciler)
    if not is_decided():
        loop.watch(reconciler, until=is_decided, on_trouble=complainer(reconciler))


def _refusal(task: TaskView, attempt: int) -> str | None:
    failure = task.attempts[attempt - 1].failure
    if failure and failure.cause is Cause.REPORTED_FAILURE:
        return None  # The worker said so itself, and was believed.
    if task.outcome and task.outcome.state is not TaskState.DONE:
        return f"{task.id} {task.outcome.state}: {task.outcome.reason.plain}"
    if failure:
        return f"attempt {attempt} of {task.id} was not accepted, {failure.reason}"
    return None


def _foreseen_refusal(context: Context, task: TaskView) -> str | None:
    """The guard comes only after the worker's run has ended, and by then it could put nothing right."""
    if (
        task.state != AttemptState.RUNNING
        or task.spec.scope is None
        or not (violations := task_violations(context, task))
    ):
        return None
    paths = one_line(", ".join(found.path for found in violations), 400)
    return f"{task.id} is out of scope: {paths}. The report stands, so undo that before the run ends"


def run(args: argparse.Namespace) -> int:
    data = _read_result(args)
    with Reconciler(find_owning_root(args.directory)) as reconciler:
        task, report = _live_task(reconciler, args.task, args.attempt), parse_report(data)
        named = args.attempt or report.attempt or report.schedule_id or report.malformed
        if task.last_attempt.executor.schedules and not named:
            raise Refused("a bot's report must name its attempt; pass --attempt N. Nothing was reported")
        deposit(reconciler.context, task, data)
        _follow(reconciler, task)
        views = Views(reconciler)
        after = find_view(views.world, task.id) or task
        shown, refusal = views.task(after), _refusal(after, task.attempt) or _foreseen_refusal(views.context, after)
        if args.json:
            print_json(shown)
        if refusal:
            complain(refusal)
        elif not args.json:
            reason = "its report is in, and is checked when its run ends" if after == task else shown["reason"]
            say((task.id, "bold"), " ", spoken_state(after.state, after.reason), f": {reason}")
        warn_if_left_alone(reconciler)
    return 1 if refusal else 0
