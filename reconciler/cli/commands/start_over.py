"""After state/ was lost with work under way: end what still runs, and begin a new ledger.

Clones, branches, markers and what has landed all stay. It refuses while there is a ledger.
"""

import argparse
import contextlib
import os
import signal
import time
from pathlib import Path

from reconciler import durable
from reconciler.cli.output import print_json, say
from reconciler.cli.session import open_workspace
from reconciler.config.guards.text import count
from reconciler.errors import Refused
from reconciler.people.controllers.door import require_approver
from reconciler.people.handlers.approvers import local_actor
from reconciler.process import linux, presence
from reconciler.store.clone_folder import clones_left_by
from reconciler.store.witness import Witness


def _stop_attempts(root: Path, patience_s: float) -> int:
    """A supervisor that is asked to stop ends everything that its attempt has started."""
    asked: dict[int, float] = {}
    while (pid := presence.supervisor_at_work(root)) is not None:
        if pid <= 0 or time.monotonic() > asked.setdefault(pid, time.monotonic()) + patience_s:
            raise Refused(f"an attempt is still at work, and does not stop (pid {pid}). End it, and run this again")
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            started = linux.start_time(pid)
            if presence.supervisor_at_work(root) == pid:  # So that time is the supervisor's, and no later process's.
                linux.signal_process(pid, started, linux.boot_id(), signal.SIGTERM)
        time.sleep(0.05)
    return len(asked)


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        context, layout = reconciler.context, reconciler.context.layout
        require_approver(local_actor(context))
        if os.path.lexists(layout.ledger):
            raise Refused(f"{layout.ledger} is there, so nothing was done. `reconcile cancel` stops work")
        stopped = _stop_attempts(layout.root, context.settings.watchdog.stop_grace_seconds + 30)
        if layout.jobs.exists():
            # The new ledger gives out the same keys again, and must not take these claims for its own.
            durable.move_aside(layout.jobs, layout.quarantine, "jobs")
        Witness(layout).path.unlink(missing_ok=True)
        reconciler.run_pass(checkpoint=True)
        clones = [str(clone) for clone in clones_left_by(layout)]
    if args.json:
        print_json({"stopped": stopped, "clones": clones})
        return
    say(f"Stopped {count(stopped, 'attempt')}, and began a new ledger. Dispatch again whatever had not finished.")
    say("Work that had been checked is on the branches that `git branch --list 'reconcile/*'` lists.")
    for clone in clones:
        say(f"Unfinished work is in {clone}")
