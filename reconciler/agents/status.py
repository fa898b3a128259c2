"""How an attempt is doing, from its supervisor's record, its events and its result file."""

import signal
import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.dialects import dialect_of
from reconciler.agents.false_starts import false_start, unstarted_service
from reconciler.agents.stream import MESSAGE_MAX, Reading, Stream
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import duration, one_line, printable
from reconciler.core.reason import Cause
from reconciler.files import Unreadable, read_regular, read_tail
from reconciler.process import claims
from reconciler.process.launcher import LOG_BYTES_MAX, RESULT_BYTES_MAX
from reconciler.store.reports import parse_report
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.report import AttemptStatus, Failure, Report
from reconciler.tasks.model.session import Session
from reconciler.tasks.model.usage import Usage

# How the sandbox, a shell or a CLI's own handler passes on that a process was killed.
_KILLED = {128 + signal.SIGKILL: signal.SIGKILL, 128 + signal.SIGTERM: signal.SIGTERM}
_RESOURCE_CAUSES = {"memory": Cause.MEMORY_LIMIT, "processes": Cause.PROCESS_LIMIT, "disk": Cause.DISK_LIMIT}
_FAILED_RESUMES = (Cause.ERROR_CRASH, Cause.CONTEXT_LIMIT)
"""Before the model's first reply, these say that the session is gone, damaged or too long."""
_LAST_WORDS_S = 30
_REJECTION_CHARACTERS_MAX = 8000


def read_status(spec: AttemptSpec, paths: AttemptPaths, job: Path, environment: Mapping[str, str]) -> AttemptStatus:
    """How an attempt stands, from its files, which are only read.

    `life_at` is left to the caller, who knows where else life may show.
    """
    if spec.sandbox != "strict" or paths.home is None:
        return _read_status(spec, paths, job, environment)
    from reconciler.sandbox.strict.outcome import seen_from_outside, with_egress

    environment = seen_from_outside(environment, paths.home)
    return with_egress(_read_status(spec, paths, job, environment), paths)


def _read_status(spec: AttemptSpec, paths: AttemptPaths, job: Path, environment: Mapping[str, str]) -> AttemptStatus:
    status = claims.probe(job)  # Before the log is read, so that the log of an ended attempt is whole.
    if status.phase == "absent":
        return AttemptStatus(phase="absent")
    ending, running = status.ending, status.phase == "running"
    report = _report(paths, ending)
    stream = _stream(spec.agent, paths.log, paths.exchange, spec.resumes, status.holder)
    if stream:
        reading = stream.read(environment, over=not running, exit_code=ending and ending.code)
    else:
        reading = Reading(message=read_tail(paths.log, MESSAGE_MAX) if spec.prompted and not running else "")
    filed = bool(report and report.status) and not (reading.busy or (stream and _worked_on(paths)))
    reported = not reading.failure and (reading.finished or filed)
    failure = reading.failure
    if ending and ending.excess:
        failure, reported = Failure(cause=_RESOURCE_CAUSES[ending.limit or ""], detail=ending.excess), False
    if ending and (unstarted := unstarted_service(spec, paths, ending)):
        failure, reported = unstarted, False
    if ending and not failure:
        rejection = _rejection(spec, ending, report, reading.message) if spec.reviews else None
        failure = false_start(spec, paths, ending) or rejection or _exit_failure(spec, paths, ending, reported)
        if stream and not (failure or reported):
            failure = Failure(cause=Cause.ERROR_CRASH, detail=f"it exited 0 with no closing event of {spec.agent}'s")
    if ending and (ending.copied or (ending.moved and failure)):
        failure = _displaced(spec, ending)
    replied = reading.replied or bool(reading.usage and reading.usage.tokens) or bool(stream and reading.message)
    if spec.resumes and failure and failure.cause in _FAILED_RESUMES and not replied:
        failure = Failure(cause=Cause.RESUME_FAILED, detail=failure.detail)
    running_s = time.monotonic() - status.holder.uptime if status.holder and running else 0
    return AttemptStatus(
        phase=status.phase,
        failure=failure and Failure(cause=failure.cause, detail=_clean(failure.detail), resets_at=failure.resets_at),
        report=report,
        reported=reported,
        message="" if running else _clean(reading.message),
        usage=reading.usage or (Usage(tokens=report.tokens) if report and report.tokens is not None else None),
        windows=reading.windows,
        replied=replied,
        session=reading.session,
        ran_s=ending.ran_s if ending else running_s,
    )


@lru_cache(maxsize=1024)
def _stream(
    agent: str, log: Path, exchange: Path, resumes: Session | None, holder: claims.Holder | None
) -> Stream | None:
    """Kept so that each look reads only what is new. A new one reads from the start, to the same totals."""
    return dialect_of(agent).stream(log, exchange, resumes)


def _worked_on(paths: AttemptPaths) -> bool:
    """A model may write its result file early. That must not take it past its budget, or cut a long command short."""
    try:
        return paths.log.lstat().st_mtime > paths.result.lstat().st_mtime + _LAST_WORDS_S
    except OSError:
        return False


def _clean(text: str) -> str:
    return printable(redact(text)) if text else ""


def _report(paths: AttemptPaths, ending: claims.Ending | None) -> Report | None:
    if ending and not ending.lost:
        return parse_report(ending.result_bytes) if ending.result_bytes else None
    try:
        report = parse_report(read_regular(paths.result, RESULT_BYTES_MAX))
    except (FileNotFoundError, Unreadable):
        return None
    return None if report.malformed else report  # It may be half written.


def _rejection(spec: AttemptSpec, ending: claims.Ending, report: Report | None, message: str) -> Failure | None:
    """A reviewer's no, with all its words. A plain command may say it as a linter does: findings, and exit 1."""
    found_fault = spec.agent == "command" and ending.code == 1 and message.strip()
    if not (found_fault or (report and report.status == "failed")):
        return None
    words = (report.summary if report else "", redact(message)[-_REJECTION_CHARACTERS_MAX:].strip())
    return Failure(cause=Cause.REPORTED_FAILURE, detail="\n\n".join(filter(None, words)))


def _displaced(spec: AttemptSpec, ending: claims.Ending) -> Failure:
    """Neither another attempt nor blame would be right, since it may well have done its work."""
    if ending.copied:
        what = "this workspace was copied or restored while it ran, so its end is not recorded here"
    else:
        what = "the workspace was moved or restored while it ran, so its files were not where it expected"
    way_on = f"`reconcile retry {spec.task}` runs it again, and with --checks-only takes its work as it is"
    return Failure(cause=Cause.DISPLACED, detail=f"{what}. {way_on}")


def _exit_failure(spec: AttemptSpec, paths: AttemptPaths, ending: claims.Ending, reported: bool) -> Failure | None:
    if ending.limit == "timeout":
        # With no tick to close it out, an agent that reports and then hangs stays until its timeout.
        return (
            None
            if reported
            else Failure(cause=Cause.TIMEOUT, detail=f"it was stopped after {duration(spec.timeout_s)}")
        )
    if ending.limit == "log":
        return Failure(cause=Cause.LOG_LIMIT, detail=f"it printed more than {LOG_BYTES_MAX >> 20} MiB")
    if ending.error:
        return Failure(cause=Cause.ERROR_CRASH, detail=ending.error)
    if ending.code is None or ending.limit == "stopped":
        return Failure(cause=Cause.PROCESS_GONE, detail="it was ended from outside")
    if number := -ending.code if ending.code < 0 else _KILLED.get(ending.code):
        return Failure(cause=Cause.PROCESS_GONE, detail=f"signal {int(number)} ({signal.strsignal(number)})")
    if ending.code:
        output = read_tail(paths.error_log, 1000).strip()
        if not output and spec.agent == "command":
            output = read_tail(paths.log, 1000).strip()
        last_line = one_line(redact(output).rpartition("\n")[2])
        return Failure(cause=Cause.ERROR_CRASH, detail=f"exit {ending.code}" + (f": {last_line}" if last_line else ""))
    return None
