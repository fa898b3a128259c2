"""Gitea."""

import re
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from msgspec import Struct

from reconciler.integrations.forge.client import Client, ForgeError
from reconciler.integrations.forge.rest import Label, RestForge, RestPull, User, login_of, unless
from reconciler.integrations.forge.seam import CheckResult, Comment, Issue, Labelling, Pull, Review

T = TypeVar("T")

_VERDICTS: dict[str, Literal["approves", "requests_changes", "comments"]] = {
    "APPROVED": "approves",
    "REQUEST_CHANGES": "requests_changes",
    "COMMENT": "comments",
}
_EVENT_OF_A_WORKFLOW = re.compile(r" \((?:push|pull_request\w*)\)$")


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


class _LineComment(Struct):
    id: int
    path: str
    body: str
    user: User | None = None
    position: int = 0
    original_position: int = 0
    resolver: User | None = None

    def as_comment(self) -> Comment:
        place = f"{self.path}:{self.position or self.original_position}"
        return Comment(id=self.id, author=login_of(self.user), body=self.body, place=place)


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

    def __init__(self, url: str, repository: str, token: str, cache: Path | None) -> None:
        api = f"{url.rstrip('/').removesuffix('/api/v1')}/api/v1"
        super().__init__(Client(api, token, {"Accept": "application/json"}, cache), repository)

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

    def _whole(self, shape: type[T], path: str) -> list[T]:
        """A list whose pages give no sign that there are more. With no page asked for, it comes whole."""
        nullable: Any = list[shape] | None
        return self.client.get(nullable, self.root + path) or []

    def _timeline(self, issue: Issue) -> list[_Event]:
        return self._whole(_Event, f"/issues/{issue.number}/timeline")

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        added = (event for event in self._timeline(issue) if event.type == "label" and event.body == "1")
        ours = [event for event in added if event.label and event.label.name.casefold() == label.casefold()]
        return Labelling(by=login_of(ours[-1].user), at=ours[-1].created_at) if ours else None

    def is_unedited_since(self, issue: Issue, moment: datetime) -> bool:
        """A new text leaves no trace but `updated_at`, which a comment moves too."""
        renamed = any(event.type == "change_title" and event.created_at >= moment for event in self._timeline(issue))
        return issue.updated_at <= moment and not renamed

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

    def reviews(self, pull: Pull) -> list[Review]:
        path = f"/pulls/{pull.number}/reviews"
        reviews: list[Review] = []
        for review in self._whole(_Review, path):
            if review.state in _VERDICTS and not review.dismissed:
                lines = self._whole(_LineComment, f"{path}/{review.id}/comments") if review.comments_count else ()
                open_lines = tuple(line.as_comment() for line in lines if line.resolver is None)
                author, verdict = login_of(review.user), _VERDICTS[review.state]
                reviews.append(
                    Review(id=review.id, author=author, verdict=verdict, body=review.body, line_comments=open_lines)
                )
        return reviews

    def tip(self, branch: str) -> str:
        return self.client.get(_Branch, f"{self.root}/branches/{quote(branch)}").commit.id

    def checks(self, commit: str) -> list[CheckResult]:
        statuses = sorted(self.listed(_Status, f"/commits/{commit}/statuses"), key=lambda status: status.id)
        return [
            CheckResult(
                name=_EVENT_OF_A_WORKFLOW.sub("", latest.context),
                result=_result(latest.status),
                summary=latest.description,
            )
            for latest in {status.context: status for status in statuses}.values()
        ]

    def log_of(self, check: CheckResult, commit: str) -> str:
        """Only the repository's owner may list the runs of Actions. A status is named `workflow / job`."""
        jobs = unless((403, 404), lambda: self.workflow_jobs(commit)) or ()
        failed = [job for job in jobs if check.name.endswith(f" / {job.name}") and job.conclusion == "failure"]
        return self.job_log(failed[-1].id) if failed else ""


def _result(status: str) -> Literal["passed", "failed", "pending"]:
    return "pending" if status == "pending" else "failed" if status in ("failure", "error") else "passed"
