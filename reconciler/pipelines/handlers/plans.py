"""Reads the task files that a planner has left. An agent made the folder's contents, so no link in it is followed."""

from pathlib import Path

from reconciler.config.backlog import SUFFIXES, entries_of
from reconciler.config.ceiling import check_plan
from reconciler.config.findings import Diagnostic, Invalid
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import count, printable
from reconciler.config.limits import FILE_BYTES_MAX, PROMPT_BYTES_MAX
from reconciler.config.task_file import read_ticket
from reconciler.config.ticket import Ticket
from reconciler.files import Unreadable, read_regular
from reconciler.pipelines.model.plan import CheckPlan, PlanChecked
from reconciler.store.context import Context

_FINDINGS_MAX = 50
_RECALLED_CHARACTERS_MAX = 100_000


def check(context: Context, job: CheckPlan) -> PlanChecked:
    tickets = list[Ticket]()
    try:
        findings = _read(context.layout.planned_tasks(job.attempt_key), job.max_tasks, tickets)
    except OSError as error:
        findings = [_about("the plan", f"its folder cannot be read: {error.strerror}")]
    written = "\n\n".join(f"--- {ticket.name} ---\n{ticket.text.strip()}" for ticket in tickets)
    written = printable(redact(written))[:_RECALLED_CHARACTERS_MAX]
    checks = (*job.verify, *(job.spec.verify or ()))
    try:
        tasks = check_plan(tickets, job.planner, job.spec, checks, context.settings, job.tokens_left)
    except Invalid as invalid:
        findings, tasks = findings + invalid.findings, []
    if findings:
        return PlanChecked(findings=tuple(printable(redact(str(f))) for f in findings[:_FINDINGS_MAX]), written=written)
    return PlanChecked(tasks=tuple(tasks), written=written)


def _about(name: str, problem: str, rule: str = "file") -> Diagnostic:
    return Diagnostic(name, 1, None, rule, "error", problem)


def _read(folder: Path, most: int, tickets: list[Ticket]) -> list[Diagnostic]:
    """Adds to `tickets` those that can be read."""
    if folder.is_symlink():
        return [_about("the plan", "its folder has been replaced by a link")]
    paths, findings, size = entries_of(folder), list[Diagnostic](), 0
    if len(paths) > most:
        findings.append(_about("the plan", f"it has {count(len(paths), 'task')}, and max_tasks is {most}", "max_tasks"))
    for path in paths[:most]:
        name = printable(path.name)
        try:
            if path.suffix.lower() not in SUFFIXES:
                raise Unreadable("is no task; each is a file NAME.md, directly in the folder")
            data = read_regular(path, PROMPT_BYTES_MAX)
            if (size := size + len(data)) > FILE_BYTES_MAX:
                return [*findings, _about("the plan", f"it is past the limit of {FILE_BYTES_MAX // 1024:,} KiB")]
            tickets.append(read_ticket(data.decode(), name))
        except Unreadable as problem:
            findings.append(_about(name, f"the file {problem}"))
        except UnicodeDecodeError:
            findings.append(_about(name, "the file is not UTF-8 text"))
        except Invalid as invalid:
            findings += invalid.findings
    return findings
