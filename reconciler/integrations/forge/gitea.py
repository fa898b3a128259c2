"""Gitea."""

import re
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from msgspec import Struct

from reconciler.integrations.forge.client import Client, ForgeError
from reconciler.integrations.forge.rest import (
    Label,
    RestComment,
    RestForge,
    RestIssue,
    RestPull,
    User,
    login_of,
    time_of,
    unless,
)
from reconciler.integrations.forge.seam import (
    CheckResult,
    Issue,
    Labelling,
    Pull,
    Result,
    Review,
    Reviews,
    Thread,
    Verdict,
)

T = TypeVar("T")

_VERDICTS: dict[str, Verdict] = {
    "APPROVED": "approves",
    "REQUEST_CHANGES": "requests_changes",
    "COMMENT": "comments",
}
_EVENT_OF_A_WORKFLOW = re.compile(r" \((?:push|pull_request\w*)\)$")
_CANCELLED = re.compile(r"(?:has been )?cancell?ed\b", re.IGNORECASE)
"""Actions reports a cancelled job as a failure, and says so only in the description."""
_PAGES_MAX = 200
_EMPTY_TIMELINE_PAGES_MAX = 1


class _Event(Struct):
    type: str
    created_at: datetime
    user: User | None = None
    body: str = ""
    label: Label | None = None


class _Review(Struct):
    id: int
    state: str
    user: User | None = None
    body: str = ""
    dismissed: bool = False
    comments_count: int = 0
    submitted_at: str | None = None


class _LineComment(RestComment, kw_only=True):
    path: str
    position: int = 0
    original_position: int = 0
    commit_id: str = ""
    resolver: User | None = None


class _Commit(Struct):
    id: str


class _Branch(Struct):
    commit: _Commit


class _Status(Struct):
    id: int
    context: str
    status: str
    description: str = ""


class Gitea(RestForge):
    page_size = {"limit": 50}
    rights_advice = "Give it the scopes write:issue, write:repository, read:user and read:organization"

    def __init__(self, url: str, repository: str, token: str, cache: Path | None) -> None:
        api = f"{url.rstrip('/').removesuffix('/api/v1')}/api/v1"
        super().__init__(Client(api, token, {"Accept": "application/json"}, cache), repository)
        self._resolved: dict[int, set[int]] = {}
        """By pull request, what the last reading of its reviews has shown."""

    def may_write(self, login: str) -> bool:
        """Only an administrator of the repository may ask about somebody else."""
        known = unless((403,), lambda: self.permission_to_write(login))
        return login.casefold() in self._writers if known is None else known

    @cached_property
    def _writers(self) -> set[str]:
        """Those who may be assigned are those who may write. In an organisation they include its readers."""
        if unless((404,), lambda: self.client.get(object, f"/orgs/{self.repository.partition('/')[0]}")):
            problem = "only an administrator can find out who may write to an organisation's repository"
            raise ForgeError(f"{problem}; list them in forge.trusted", 403)
        return {user.login.casefold() for user in self.listed(User, "/assignees")}

    def labelled_issues(self, label: str) -> list[Issue]:
        return self.issues_with(label, type="issues")

    def _list(self, shape: type[T], path: str, **query: int) -> list[T]:
        nullable: Any = list[shape] | None
        return self.client.get(nullable, self.root + path, **query) or []

    def _paged(self, shape: type[T], path: str, empty_pages_max: int = 0) -> list[T]:
        """A list whose pages give no sign that there are more.

        Gitea takes out what we may not see after it has cut the page, so a short page is not the last one.
        """
        found, empty = list[T](), 0
        for number in range(1, _PAGES_MAX + 1):
            found += (page := self._list(shape, path, page=number, **self.page_size))
            if (empty := 0 if page else empty + 1) > empty_pages_max:
                return found
        raise ForgeError(f"{path} has over {_PAGES_MAX} pages", 400)

    def _timeline(self, issue: Issue) -> list[_Event]:
        """References from repositories that we may not read can fill a whole page of it."""
        return self._paged(_Event, f"/issues/{issue.number}/timeline", _EMPTY_TIMELINE_PAGES_MAX)

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        added = (event for event in self._timeline(issue) if event.type == "label" and event.body == "1")
        ours = [event for event in added if event.label and event.label.name.casefold() == label.casefold()]
        return Labelling(by=login_of(ours[-1].user), at=ours[-1].created_at) if ours else None

    def is_unedited_since(self, issue: Issue, moment: datetime) -> bool:
        """A new text leaves no trace but `updated_at`, which a comment moves too."""
        renamed = any(event.type == "change_title" and event.created_at >= moment for event in self._timeline(issue))
        return issue.updated_at <= moment and not renamed

    def blockers(self, issue: Issue) -> list[Issue]:
        """A repository can turn dependencies off."""
        found = unless((404,), lambda: self._paged(RestIssue, f"/issues/{issue.number}/dependencies"))
        return [each.as_issue() for each in found or ()]

    def pulls_from(self, branch: str, base: str) -> list[Pull]:
        """The direct request gives one, which may be an old one that was closed."""
        path = f"{self.root}/pulls/{quote(base, safe='')}/{quote(branch)}"
        found = unless((404,), lambda: self.client.get(RestPull, path))
        if found and found.state == "open":
            return [found.as_pull()]
        ours = (branch, self.repository.casefold())
        listed = self.listed(RestPull, "/pulls", state="open")
        opened = [
            each for each in listed if each.head.repo and (each.head.ref, each.head.repo.full_name.casefold()) == ours
        ]
        return [each.as_pull() for each in (found, *opened) if each]

    def merge_commit(self, pull: Pull) -> str | None:
        return self.client.get(RestPull, f"{self.root}/pulls/{pull.number}").merge_commit_sha

    def reviews(self, pull: Pull) -> Reviews:
        path = f"/pulls/{pull.number}/reviews"
        listed = [review for review in self._paged(_Review, path) if review.state in _VERDICTS]
        reviews = tuple(
            Review(
                id=review.id,
                author=login_of(review.user),
                verdict=_verdict(review, listed[position + 1 :]),
                body=review.body,
                submitted_at=time_of(review.submitted_at),
            )
            for position, review in enumerate(listed)
        )
        with_lines = (review for review in listed if review.comments_count)
        threads = _threads(
            [line for each in with_lines for line in self._list(_LineComment, f"{path}/{each.id}/comments")]
        )
        self._resolved[pull.number] = {lines[0].id for lines in threads if lines[0].resolver}
        found = (
            Thread(
                place=f"{lines[0].path}:{lines[0].position or lines[0].original_position}",
                comments=tuple(line.as_comment() for line in lines),
            )
            for lines in threads
        )
        return Reviews(reviews=reviews, threads=tuple(found))

    def resolved_threads(self, pull: Pull) -> set[int]:
        if pull.number not in self._resolved:
            self.reviews(pull)
        return self._resolved[pull.number]

    def tip(self, branch: str) -> str:
        return self.client.get(_Branch, f"{self.root}/branches/{quote(branch)}").commit.id

    def checks(self, commit: str) -> list[CheckResult]:
        statuses = sorted(self.listed(_Status, f"/commits/{commit}/statuses"), key=lambda status: status.id)
        return [
            CheckResult(
                name=_EVENT_OF_A_WORKFLOW.sub("", latest.context),
                result=_result(latest),
                summary=latest.description,
            )
            for latest in {status.context: status for status in statuses}.values()
        ]

    def log_of(self, check: CheckResult, commit: str) -> str:
        """Only the repository's owner may list the runs of Actions. A status is named `workflow / job`."""
        jobs = unless((403, 404), lambda: self.workflow_jobs(commit)) or ()
        failed = [job for job in jobs if check.name.endswith(f" / {job.name}") and job.conclusion == "failure"]
        return self.job_log(failed[-1].id) if failed else ""


def _verdict(review: _Review, later: list[_Review]) -> Verdict:
    """Gitea marks a review as dismissed when its author requests changes again, and that takes back none of it."""
    is_continued = any(each.user == review.user and each.state == "REQUEST_CHANGES" for each in later)
    return "dismissed" if review.dismissed and not is_continued else _VERDICTS[review.state]


def _threads(lines: list[_LineComment]) -> list[list[_LineComment]]:
    """A reply names no comment. All that is said on a line is one thread, which its first comment can resolve."""
    threads, latest = list[list[_LineComment]](), dict[tuple[str, int, int], list[_LineComment]]()
    for line in sorted(lines, key=lambda line: line.id):
        thread = latest.get(place := (line.path, line.position, line.original_position))
        # Once the line has been rewritten, a comment on it is about something new.
        if thread is None or (thread[0].resolver and thread[0].commit_id != line.commit_id):
            threads.append(thread := list[_LineComment]())
            latest[place] = thread
        thread.append(line)
    return threads


def _result(status: _Status) -> Result:
    if status.status in ("failure", "error"):
        return "cancelled" if _CANCELLED.match(status.description) else "failed"
    return "pending" if status.status == "pending" else "passed"
