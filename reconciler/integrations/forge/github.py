"""GitHub, and GitHub Enterprise Server."""

from datetime import datetime
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from msgspec import Struct, field

from reconciler.integrations.forge.client import Client
from reconciler.integrations.forge.rest import Label, RestForge, RestPull, User, login_of, unless
from reconciler.integrations.forge.seam import CheckResult, Comment, Issue, Labelling, Pull, Review

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_VERDICTS: dict[str, Literal["approves", "requests_changes", "comments"]] = {
    "APPROVED": "approves",
    "CHANGES_REQUESTED": "requests_changes",
    "COMMENTED": "comments",
}
_LAST_EDIT = (
    "query($owner: String!, $name: String!, $number: Int!) "
    "{ repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }"
)
_ANNOTATIONS_MAX = 30
_SECONDS_BETWEEN_WRITES = 1


class _Event(Struct):
    event: str
    created_at: datetime
    actor: User | None = None
    label: Label | None = None
    commit_id: str | None = None


class _Review(Struct):
    id: int
    state: str
    user: User | None = None
    body: str | None = None


class _LineComment(Struct):
    id: int
    path: str
    body: str
    user: User | None = None
    line: int | None = None
    original_line: int | None = None
    pull_request_review_id: int | None = None

    def as_comment(self) -> Comment:
        line = self.line or self.original_line
        place = f"{self.path}:{line}" if line else self.path
        return Comment(id=self.id, author=login_of(self.user), body=self.body, place=place)


class _Commit(Struct):
    sha: str


class _Branch(Struct):
    commit: _Commit


class _Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _CheckRun(Struct):
    id: int
    name: str
    status: str
    conclusion: str | None = None
    output: _Output = field(default_factory=_Output)


class _CheckRuns(Struct):
    check_runs: list[_CheckRun]


class _Status(Struct):
    context: str
    state: str
    description: str | None = None


class _Statuses(Struct):
    statuses: list[_Status]


class _Annotation(Struct):
    path: str
    start_line: int
    message: str | None = None


class _Edited(Struct, rename="camel"):
    last_edited_at: datetime | None


class _Holder(Struct):
    """Each level of a GraphQL answer is null if there was an error below it."""

    data: "_Holder | None" = None
    repository: "_Holder | None" = None
    issue: _Edited | None = None


def _result(status: str, conclusion: str | None) -> Literal["passed", "failed", "pending"]:
    return "pending" if status != "completed" else "failed" if conclusion in ("failure", "timed_out") else "passed"


class GitHub(RestForge):
    page_size = {"per_page": 100}

    def __init__(self, url: str, repository: str, token: str, cache: Path | None) -> None:
        super().__init__(
            Client(url, token, _HEADERS, cache, seconds_between_writes=_SECONDS_BETWEEN_WRITES), repository
        )

    def missing_rights(self, branch: str) -> list[str]:
        missing = super().missing_rights(branch)
        if self._check_runs(tip := self.tip(branch)) is None:
            has_actions = unless((403,), lambda: self.workflow_jobs(tip)) is not None
            missing.append("read the checks of apps other than Actions" if has_actions else "read checks or Actions")
        return missing + (["read commit statuses"] if self._statuses(tip) is None else [])

    def may_write(self, login: str) -> bool:
        return self.permission_to_write(login)

    def labelled_issues(self, label: str) -> list[Issue]:
        return self.issues_with(label)

    def _events(self, number: int, kind: str) -> list[_Event]:
        return [event for event in self.listed(_Event, f"/issues/{number}/events") if event.event == kind]

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        events = self._events(issue.number, "labeled")
        ours = [event for event in events if event.label and event.label.name.casefold() == label.casefold()]
        return Labelling(by=login_of(ours[-1].actor), at=ours[-1].created_at) if ours else None

    def is_unedited_since(self, issue: Issue, moment: datetime) -> bool:
        """A comment moves `updated_at` too, and only GraphQL has the time of the last edit."""
        if any(event.created_at >= moment for event in self._events(issue.number, "renamed")):
            return False
        if issue.updated_at <= moment:
            return True
        owner, _, name = self.repository.partition("/")
        query = {"query": _LAST_EDIT, "variables": {"owner": owner, "name": name, "number": issue.number}}
        url = self.client.url("/").join("../graphql")  # On an Enterprise Server it is beside /api/v3.
        answer = unless((403, 404), lambda: self.client.write(_Holder, "POST", url, query))
        edited = answer and answer.data and answer.data.repository and answer.data.repository.issue
        return edited is not None and (edited.last_edited_at is None or edited.last_edited_at < moment)

    def pulls_from(self, branch: str, base: str) -> list[Pull]:
        head = f"{self.repository.partition('/')[0]}:{branch}"
        return [found.as_pull() for found in reversed(self.listed(RestPull, "/pulls", state="all", head=head))]

    def merge_commit(self, pull: Pull) -> str | None:
        """Newer versions of the API have no `merge_commit_sha`."""
        events = unless((403, 404, 410), lambda: self._events(pull.number, "merged"))
        return events[-1].commit_id if events else None

    def reviews(self, pull: Pull) -> list[Review]:
        reviews = self.listed(_Review, f"/pulls/{pull.number}/reviews")
        # A line comment nearly always belongs to a review, even one that was made alone.
        lines = self.listed(_LineComment, f"/pulls/{pull.number}/comments")
        alone = [line for line in lines if line.pull_request_review_id is None]
        return [
            Review(
                id=review.id,
                author=login_of(review.user),
                verdict=_VERDICTS[review.state],
                body=review.body or "",
                line_comments=tuple(line.as_comment() for line in lines if line.pull_request_review_id == review.id),
            )
            for review in reviews
            if review.state in _VERDICTS
        ] + [
            Review(id=0, author=login_of(line.user), verdict="comments", body="", line_comments=(line.as_comment(),))
            for line in alone
        ]

    def tip(self, branch: str) -> str:
        return self.client.get(_Branch, f"{self.root}/branches/{quote(branch)}").commit.sha

    def _check_runs(self, commit: str) -> list[_CheckRun] | None:
        """None for a fine-grained token, which cannot be given the right to read them."""
        pages = unless((403,), lambda: self.pages(_CheckRuns, f"/commits/{commit}/check-runs"))
        return None if pages is None else [run for page in pages for run in page.check_runs]

    def _statuses(self, commit: str) -> list[_Status] | None:
        pages = unless((403,), lambda: self.pages(_Statuses, f"/commits/{commit}/status"))
        return None if pages is None else [status for page in pages for status in page.statuses]

    def checks(self, commit: str) -> list[CheckResult]:
        if (runs := self._check_runs(commit)) is None:
            jobs = unless((403,), lambda: self.workflow_jobs(commit)) or ()
            runs = [_CheckRun(job.id, job.name, job.status, job.conclusion) for job in jobs]
        found = [
            CheckResult(
                name=run.name,
                result=_result(run.status, run.conclusion),
                summary="\n".join(filter(None, (run.output.title, run.output.summary, run.output.text))),
                id=run.id,
            )
            for run in runs
        ]
        for status in self._statuses(commit) or ():
            result = "pending" if status.state == "pending" else "passed" if status.state == "success" else "failed"
            found.append(CheckResult(name=status.context, result=result, summary=status.description or ""))
        return found

    def log_of(self, check: CheckResult, commit: str) -> str:
        if check.id is None:
            return ""  # A status has only a link, which may lead anywhere.
        notes = unless((403, 404), lambda: self.listed(_Annotation, f"/check-runs/{check.id}/annotations")) or []
        lines = [f"{note.path}:{note.start_line}: {note.message or ''}" for note in notes[:_ANNOTATIONS_MAX]]
        jobs = unless((403, 404), lambda: self.workflow_jobs(commit)) or ()
        logs = [self.job_log(job.id) for job in jobs if job.name == check.name and job.conclusion != "success"]
        return "\n".join([*logs[-1:], *lines])
