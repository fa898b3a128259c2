"""Take a task over: get a checkout with its work so far, to finish by hand. Then `reconcile submit`."""

import argparse
import time

from reconciler.cli.output import complain, print_json, say
from reconciler.cli.session import open_door, open_workspace, scoped_task, tick_once
from reconciler.errors import Refused
from reconciler.people.controllers.stepping_in.takeover import Take
from reconciler.tasks.model.task import TaskState

_LOOK_EVERY_S = 0.1
_LOOK_WHILE_WAITING_S = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        answer = open_door(reconciler).submit(Take(args.task))
        # The folder is the answer, so this stays for as long as `setup` takes, or the remote is down.
        has_said_why = False
        while (task := scoped_task(reconciler.look(), args.task)).state == TaskState.GATHERING:
            if task.reason.remarks and not has_said_why:
                has_said_why = True
                complain(f"{task.id}: {task.reason.plain}")
                complain(f"After Ctrl-C it stays yours, and `reconcile take {task.id}` names its folder.")
            if not tick_once(reconciler):
                time.sleep(_LOOK_WHILE_WAITING_S if has_said_why else _LOOK_EVERY_S)
        workdir = str(reconciler.context.layout.workdir(task))
    if task.state != TaskState.TAKEN:
        raise Refused(f"{task.id} could not be taken: {task.reason}")
    if args.json:
        print_json({"id": task.id, "workdir": workdir, "reason": task.reason, "answers": [answer]})
    else:
        say(answer, " Its work so far is uncommitted in\n\n  ", (workdir, "bold"), "\n\n", task.reason.plain, ".")
