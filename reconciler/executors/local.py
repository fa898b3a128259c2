"""Attempts that run on this machine, under a supervisor."""

import signal
import time

from reconciler.agents.environment import allowed_environment
from reconciler.executors.activity import latest_life, workdir_of
from reconciler.executors.own_job import end_process
from reconciler.files import Unreadable, read_regular, read_tail
from reconciler.guards.text import duration, one_line, printable
from reconciler.jobs import claims
from reconciler.jobs.launcher import LOG_BYTES_MAX, Launch
from reconciler.jobs.site import Site
from reconciler.records.attempt import Failure, Report, Sighting
from reconciler.records.effects import Want
from reconciler.records.task import Task
from reconciler.records.usage import Usage
from reconciler.spec.placeholders import fill
from reconciler.store.reports import RESULT_BYTES_MAX, parse_report

_MESSAGE_BYTES_MAX = 64 * 1024


def drive(site: Site, task: Task, want: Want) -> bool:
    job = site.job(task.attempt_key)
    if want != "run":
        return end_process(job, want)
    if site.launcher.wanted(job):
        site.launcher.launch(job, _launch(site, task))
    return False


def _launch(site: Site, task: Task) -> Launch:
    layout, key, team = site.layout, task.attempt_key, site.settings.teams[task.team]
    own = {
        "RECONCILE_TASK": task.id,
        "RECONCILE_ATTEMPT": str(task.attempt),
        "RECONCILE_HEARTBEAT": str(layout.heartbeat(key)),
        "RECONCILE_RESULT": str(layout.result(key)),
    }
    argv = [fill(word, task.values) for word in task.work.command] or [*(team.command or ()), *team.args]
    return Launch(
        argv=argv,
        cwd=str(workdir_of(site, task)),
        env=allowed_environment(site, team.env) | own,
        timeout_s=task.work.timeout_s,
        grace_s=site.settings.watchdog.stop_grace_seconds,
        stdin=str(layout.prompt(key)) if task.work.prompt else None,
        stdout=str(layout.log(key)),
        stderr=str(layout.error_log(key)) if task.work.prompt else None,
        result=str(layout.result(key)),
        folders=[str(layout.result(key).parent)],
    )


def observe(site: Site, task: Task) -> Sighting:
    status = claims.probe(site.job(task.attempt_key))
    if status.phase == "absent":
        return Sighting(phase="absent")
    ending = status.ending
    report = _report(site, task, ending)
    running_s = time.monotonic() - status.holder.uptime if status.holder and status.phase == "running" else 0
    wants_message = task.work.prompt and status.phase != "running"
    return Sighting(
        phase=status.phase,
        failure=ending and _failure(site, task, ending),
        report=report,
        reported=bool(report and report.status),
        message=printable(read_tail(site.layout.log(task.attempt_key), _MESSAGE_BYTES_MAX)) if wants_message else "",
        usage=Usage(tokens=report.tokens) if report and report.tokens is not None else None,
        ran_s=ending.ran_s if ending else running_s,
        life_at=None if ending else latest_life(site, task),
    )


def _report(site: Site, task: Task, ending: claims.Ending | None) -> Report | None:
    if ending and not ending.lost:
        return parse_report(ending.result_bytes) if ending.result_bytes else None
    try:
        report = parse_report(read_regular(site.layout.result(task.attempt_key), RESULT_BYTES_MAX))
    except (FileNotFoundError, Unreadable):
        return None
    return None if report.malformed else report  # It may be half written.


def _failure(site: Site, task: Task, ending: claims.Ending) -> Failure | None:
    if ending.limit == "timeout":
        return Failure(cause="timeout", detail=f"it was stopped after {duration(task.work.timeout_s)}")
    if ending.limit == "log":
        return Failure(cause="log_limit", detail=f"it printed more than {LOG_BYTES_MAX >> 20} MiB")
    if ending.error:
        return Failure(cause="error_crash", detail=f"it could not be started: {ending.error}")
    if ending.code is None or ending.limit == "stopped":
        return Failure(cause="process_gone", detail="it was ended from outside")
    if ending.code < 0:
        return Failure(cause="process_gone", detail=f"signal {-ending.code} ({signal.strsignal(-ending.code)})")
    if ending.code:
        layout, key = site.layout, task.attempt_key
        output = read_tail(layout.error_log(key), 1000).strip() or read_tail(layout.log(key), 1000).strip()
        last_line = one_line(output.rpartition("\n")[2])
        return Failure(cause="error_crash", detail=f"exit {ending.code}" + (f": {last_line}" if last_line else ""))
    return None
