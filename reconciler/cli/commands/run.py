"""Request a run of a pipeline, then tick once."""

import argparse

from reconciler.api.views import Views
from reconciler.cli.actions import is_news, show_actions
from reconciler.cli.output import print_json, say, styled_state
from reconciler.cli.progress import follow
from reconciler.cli.session import follow_up, open_door, open_workspace, warn_if_left_alone
from reconciler.engine.reconciler import Reconciler
from reconciler.people.handlers.approvers import local_actor
from reconciler.pipelines.model.run import Run, RunState
from reconciler.tasks.controllers.admission import run_wait_reason
from reconciler.tasks.controllers.dispatch import StartRun


def _param(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name, value


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", help="its id, or its file")
    parser.add_argument("--param", type=_param, action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--wait", action="store_true", help="follow the run to its end; exit 1 unless it succeeds")
    parser.add_argument("--dry-run", action="store_true", help="simulate the whole flow, and write nothing")


def run(args: argparse.Namespace) -> int:
    request = StartRun(args.pipeline, dict(args.param))
    with open_workspace(args) as reconciler:
        if args.dry_run:
            return _simulate(reconciler, request, args.json)
        reconciler.context.launcher.get_ready()
        run_id = (door := open_door(reconciler)).submit(request)
        if not args.json:
            say("Run ", (run_id, "bold"))
        if args.wait:
            succeeded = follow(reconciler, [run_id], quiet=args.json)
        else:
            succeeded, actions = True, follow_up(door)
            if not args.json:
                show_actions(list(filter(is_news, actions)))
                _say_if_held(reconciler, run_id)
            warn_if_left_alone(reconciler)
        if args.json:
            print_json(Views(reconciler).show(run_id))
    return 0 if succeeded else 1


def _say_if_held(reconciler: Reconciler, run_id: str) -> None:
    world = reconciler.look()
    started = world.records.get(Run, run_id)
    if started and started.state is RunState.PENDING and (reason := run_wait_reason(world)):
        say(f"It has not started: {reason}")


def _simulate(reconciler: Reconciler, request: StartRun, as_json: bool) -> int:
    from reconciler.engine.dry_run import forecast_run

    ended, ahead = forecast_run(reconciler, local_actor(reconciler.context), request)
    if as_json:
        print_json({"id": ended.id, "state": ended.state, "actions": ahead.later_actions, "effects": ahead.effects})
    else:
        show_actions(ahead.then)
        say("\nIf every command succeeds and every approval is given, ", (ended.id, "bold"), " ends up ", end="")
        say(styled_state(ended.state), ". Nothing was run or written.")
    return 0 if ended.state is RunState.SUCCEEDED else 1
