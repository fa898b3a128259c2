"""The requests in which Gitea follows GitHub. The structs name only the fields that we read."""

from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from typing import Any, ClassVar, TypeVar
from urllib.parse import quote

from msgspec import Struct

from reconciler.integrations.forge.client import Client, ForgeError
from reconciler.integrations.forge.logs import up_to_the_failure
from reconciler.integrations.forge.seam import Comment, Forge, Issue, Pull

T = TypeVar("T")


class User(Struct):
    login: str


def login_of(user: User | None) -> str:
    """A deleted account has none, and nobody trusts that."""
    return user.login if user else ""


def time_of(text: str | None) -> datetime | None:
    """For a time that we can do without."""
    return datetime.fromisoformat(text) if text else None


def is_app(login: str) -> bool:
    """GitHub ends an app's login so, and no person's can hold a bracket. Our own is empty only if it is an app's."""
    return login.endswith("[bot]") or not login


class Label(Struct):
    name: str = ""


class RestIssue(Struct):
    number: int
    html_url: str
    title: str
    state: str
    updated_at: datetime
    user: User | None = None
    body: str | None = None
    labels: list[Label | str] | None = None
    pull_request: Any = None

    def as_issue(self) -> Issue:
        return Issue(
            number=self.number,
            url=self.html_url,
            title=self.title,
            body=self.body or "",
            author=login_of(self.user),
            is_open=self.state == "open",
            labels=tuple(label if isinstance(label, str) else label.name for label in self.labels or ()),
            updated_at=self.updated_at,
        )


class RestComment(Struct, kw_only=True):
    id: int
    user: User | None = None
    body: str = ""
    created_at: str | None = None
    updated_at: str | None = None
    pull_request_review_id: int | None = None

    def as_comment(self) -> Comment:
        return Comment(
            id=self.id,
            author=login_of(self.user),
            body=self.body,
            created_at=time_of(self.created_at),
            updated_at=time_of(self.updated_at),
            review=self.pull_request_review_id,
        )


class _RepositoryName(Struct):
    full_name: str


class _Head(Struct):
    sha: str
    ref: str = ""
    repo: _RepositoryName | None = None


class RestPull(Struct):
    number: int
    html_url: str
    state: str
    head: _Head
    merged: bool = False
    merged_at: str | None = None
    merge_commit_sha: str | None = None
    body: str | None = None
    comments: int = 0

    def as_pull(self) -> Pull:
        state = "open" if self.state == "open" else "merged" if self.merged or self.merged_at else "closed"
        return Pull(
            number=self.number,
            url=self.html_url,
            state=state,
            head=self.head.sha,
            body=self.body or "",
            comments=self.comments,
        )


class _Rights(Struct):
    push: bool = False


class RestRepository(Struct):
    owner: User
    permissions: _Rights | None = None


class _Permission(Struct):
    permission: str


class WorkflowRun(Struct):
    id: int
    workflow_id: int | None = None
    check_suite_id: int | None = None


class _Runs(Struct):
    workflow_runs: list[WorkflowRun] | None = None


class WorkflowJob(Struct):
    id: int
    name: str
    status: str
    conclusion: str | None = None


class _Jobs(Struct):
    jobs: list[WorkflowJob] | None = None


def unless(statuses: tuple[int, ...], read: Callable[[], T]) -> T | None:
    """None if the forge answers with one of these statuses."""
    try:
        return read()
    except ForgeError as error:
        if error.status not in statuses:
            raise
        return None


class RestForge(Forge):
    page_size: ClassVar[dict[str, int]]

    def __init__(self, client: Client, repository: str) -> None:
        self.client, self.repository, self.root = client, repository, f"/repos/{repository}"

    def close(self, *, forget_unused: bool = False) -> None:
        self.client.close(forget_unused=forget_unused)

    def pages(self, shape: type[T], path: str, **query: str | int) -> list[T]:
        return self.client.pages(shape, self.root + path, self.page_size, **query)

    def listed(self, shape: type[T], path: str, **query: str | int) -> list[T]:
        pages: Any = list[shape] | None  # Gitea writes an empty list as null.
        found: list[list[T] | None] = self.pages(pages, path, **query)
        return [item for page in found for item in page or ()]

    def login(self) -> str:
        return self.client.get(User, "/user").login

    def missing_rights(self, branch: str) -> list[str]:
        rights = self.client.get(RestRepository, self.root).permissions
        # These are an account's rights. An app has permissions of its own in their place.
        missing = ["write to the repository"] if rights and not (rights.push or is_app(self.login())) else []
        for what, path in (("read issues", "/issues"), ("read pull requests", "/pulls")):
            if unless((403, 404, 410), lambda path=path: self.client.get(object, self.root + path) or ()) is None:
                missing.append(what)
        return missing

    def permission_to_write(self, login: str) -> bool:
        path = f"{self.root}/collaborators/{quote(login, safe='')}/permission"
        found = unless((404,), lambda: self.client.get(_Permission, path))
        return found is not None and found.permission in ("write", "admin", "owner")

    def issues_with(self, label: str, **query: str) -> list[Issue]:
        """Gitea ignores a label that does not exist, so each issue's own labels decide."""
        found = self.listed(RestIssue, "/issues", labels=label, state="open", **query)
        issues = {each.number: each.as_issue() for each in found if each.pull_request is None}
        return [issue for _, issue in sorted(issues.items()) if issue.asks_for_work(label)]

    def issue(self, number: int) -> Issue:
        return self.client.get(RestIssue, f"{self.root}/issues/{number}").as_issue()

    def comments(self, number: int) -> list[Comment]:
        return [each.as_comment() for each in self.listed(RestComment, f"/issues/{number}/comments")]

    def add_comment(self, number: int, body: str) -> None:
        self.client.write(object, "POST", self.client.url(f"{self.root}/issues/{number}/comments"), {"body": body})

    def edit_comment(self, comment: Comment, body: str) -> None:
        url = self.client.url(f"{self.root}/issues/comments/{comment.id}")
        self.client.write(object, "PATCH", url, {"body": body})

    def open_pull(self, branch: str, base: str, title: str, body: str) -> Pull:
        wanted = {"title": title, "head": branch, "base": base, "body": body}
        return self.client.write(RestPull, "POST", self.client.url(f"{self.root}/pulls"), wanted).as_pull()

    def pull(self, number: int) -> Pull:
        return self.client.get(RestPull, f"{self.root}/pulls/{number}").as_pull()

    def describe(self, pull: Pull, body: str) -> None:
        self.client.write(object, "PATCH", self.client.url(f"{self.root}/pulls/{pull.number}"), {"body": body})

    def workflow_runs(self, commit: str) -> list[WorkflowRun]:
        return [run for page in self.pages(_Runs, "/actions/runs", head_sha=commit) for run in page.workflow_runs or ()]

    def jobs_of(self, run: WorkflowRun) -> list[WorkflowJob]:
        return [job for page in self.pages(_Jobs, f"/actions/runs/{run.id}/jobs") for job in page.jobs or ()]

    def workflow_jobs(self, commit: str) -> list[WorkflowJob]:
        return sorted((job for run in self.workflow_runs(commit) for job in self.jobs_of(run)), key=lambda job: job.id)

    def job_log(self, job: int) -> str:
        with closing(self.client.log(f"{self.root}/actions/jobs/{job}/logs")) as lines:
            return up_to_the_failure(lines)
