"""What GitHub says of a commit's CI, from its three sources: check runs, Actions and commit statuses."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct, field

from reconciler.integrations.forge.rest import RestForge, unless
from reconciler.integrations.forge.seam import CheckResult, Result

T = TypeVar("T")

_ANNOTATIONS_MAX = 30
_ANNOTATION_CHARACTERS_MAX = 200
_TIMED_OUT = "exceeded the maximum execution time"
"""Actions ends a job that runs out of time as `cancelled`, and only these words in an annotation tell it apart."""
_CONCLUSIONS: dict[str | None, Result] = {
    "success": "passed",
    "neutral": "passed",
    "skipped": "passed",
    "cancelled": "cancelled",
    "stale": "cancelled",
    "action_required": "pending",
}
_STATES: dict[str, Result] = {"success": "passed", "pending": "pending"}


class _Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _Reference(Struct):
    id: int | None = None


class _CheckRun(Struct):
    id: int
    name: str
    status: str
    conclusion: str | None = None
    output: _Output = field(default_factory=_Output)
    check_suite: _Reference | None = None
    app: _Reference | None = None


class _CheckRuns(Struct):
    check_runs: list[_CheckRun]


class _Status(Struct):
    context: str
    state: str
    description: str | None = None


class _Statuses(Struct):
    statuses: list[_Status]


class _Annotation(Struct):
    path: str = ""
    start_line: int = 0
    message: str | None = None


class GitHubChecks:
    def __init__(self, forge: RestForge) -> None:
        self._forge = forge
        self._forbidden: set[str] = set()

    def _if_allowed(self, source: str, read: Callable[[], T]) -> T | None:
        """None if the token may not read that source. A refusal counts against the rate limit, so one is enough."""
        found = None if source in self._forbidden else unless((403,), read)
        if found is None:
            self._forbidden.add(source)
        return found

    def unreadable(self, commit: str) -> list[str]:
        """What the token cannot read, in words."""
        has_actions = unless((403,), lambda: self._forge.workflow_runs(commit)) is not None
        missing = [] if has_actions else ["read Actions"]
        if self._check_runs(commit) is None:
            missing = ["read the checks of apps other than Actions" if has_actions else "read checks or Actions"]
        return missing + (["read commit statuses"] if self._statuses(commit) is None else [])

    def _check_runs(self, commit: str) -> list[_CheckRun] | None:
        """None for a fine-grained token, which cannot be given the right to read them."""
        pages = self._if_allowed("checks", lambda: self._forge.pages(_CheckRuns, f"/commits/{commit}/check-runs"))
        return None if pages is None else [run for page in pages for run in page.check_runs]

    def _statuses(self, commit: str) -> list[_Status] | None:
        pages = self._if_allowed("statuses", lambda: self._forge.pages(_Statuses, f"/commits/{commit}/status"))
        return None if pages is None else [status for page in pages for status in page.statuses]

    def _annotations(self, run: int) -> list[_Annotation]:
        path = f"/check-runs/{run}/annotations"
        return (
            self._if_allowed("checks", lambda: unless((404,), lambda: self._forge.listed(_Annotation, path)) or [])
            or []
        )

    def _with_workflows(self, commit: str) -> list[tuple[_CheckRun, int | None]]:
        """Each check run, with its workflow if it has one. That is not asked where it could change nothing."""
        runs = self._check_runs(commit)
        if runs is not None and len({run.name for run in runs if run.conclusion == "success"}) == len(runs):
            return [(run, None) for run in runs]
        workflows = self._if_allowed("actions", lambda: unless((404,), lambda: self._forge.workflow_runs(commit)) or [])
        if runs is None:
            jobs = ((job, run) for run in workflows or () for job in self._forge.jobs_of(run))
            return [(_CheckRun(job.id, job.name, job.status, job.conclusion), run.workflow_id) for job, run in jobs]
        by_suite = {run.check_suite_id: run.workflow_id for run in workflows or () if run.check_suite_id}
        return [(run, by_suite.get(run.check_suite.id or 0) if run.check_suite else None) for run in runs]

    def results(self, commit: str) -> list[CheckResult]:
        # GitHub drops an older run only within one check suite, and each run of a workflow has a suite of its own.
        oldest_first = sorted(self._with_workflows(commit), key=lambda each: each[0].id)
        newest = {(run.app and run.app.id, workflow, run.name): (run, workflow) for run, workflow in oldest_first}
        found = [self._result(run, workflow) for run, workflow in newest.values()]
        for status in self._statuses(commit) or ():
            result = _STATES.get(status.state, "failed")
            found.append(CheckResult(name=status.context, result=result, summary=status.description or ""))
        return found

    def _result(self, run: _CheckRun, workflow: int | None) -> CheckResult:
        summary = "\n".join(filter(None, (run.output.title, run.output.summary, run.output.text)))
        result = _CONCLUSIONS.get(run.conclusion, "failed") if run.status == "completed" else "pending"
        if result == "cancelled":
            said = (summary, *(note.message or "" for note in self._annotations(run.id)))
            result = "failed" if any(_TIMED_OUT in each for each in said) else result
        return CheckResult(name=run.name, result=result, summary=summary, id=run.id, workflow=workflow)

    def log_of(self, check: CheckResult, commit: str) -> str:
        if check.id is None:
            return ""  # A status has only a link, which may lead anywhere.
        notes = [
            f"{note.path}:{note.start_line}: {note.message or ''}"[:_ANNOTATION_CHARACTERS_MAX]
            for note in self._annotations(check.id)[:_ANNOTATIONS_MAX]
        ]
        jobs = unless((403, 404), lambda: self._forge.workflow_jobs(commit)) or ()
        failed = [job.id for job in jobs if job.name == check.name and job.conclusion != "success"]
        # A job has the id of its check run, which tells it from another workflow's job of that name.
        logs = [self._forge.job_log(job) for job in ([check.id] if check.id in failed else failed[-1:])]
        return "\n".join([*logs, *notes])
