"""GitHub, and GitHub Enterprise Server."""

from collections import defaultdict
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from reconciler.config.values import replace
from reconciler.integrations.forge.client import Client
from reconciler.integrations.forge.github_checks import GitHubChecks
from reconciler.integrations.forge.rest import (
    Label,
    RestComment,
    RestForge,
    RestIssue,
    RestPull,
    User,
    is_app,
    login_of,
    time_of,
    unless,
)
from reconciler.integrations.forge.seam import (
    CheckResult,
    Comment,
    Issue,
    Labelling,
    Pull,
    Review,
    Reviews,
    Thread,
    Verdict,
)

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_VERDICTS: dict[str, Verdict] = {
    "APPROVED": "approves",
    "CHANGES_REQUESTED": "requests_changes",
    "COMMENTED": "comments",
    "DISMISSED": "dismissed",
}
_LAST_EDIT = (
    "query($owner: String!, $name: String!, $number: Int!) "
    "{ repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }"
)
_THREADS = (
    "query($owner: String!, $name: String!, $number: Int!, $after: String) "
    "{ repository(owner: $owner, name: $name) { pullRequest(number: $number) "
    "{ reviewThreads(first: 100, after: $after) { pageInfo { hasNextPage endCursor } "
    "nodes { isResolved comments(first: 1) { nodes { databaseId } } } } } } }"
)
_VIEWER = "query { viewer { login } }"
_THREAD_PAGES_MAX = 50
_QUEUE_EVENTS = ("added_to_merge_queue", "removed_from_merge_queue", "merged")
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
    submitted_at: str | None = None


class _LineComment(RestComment, kw_only=True):
    path: str
    line: int | None = None
    original_line: int | None = None
    in_reply_to_id: int | None = None
    """The first comment of its thread."""

    @property
    def place(self) -> str:
        line = self.line or self.original_line
        return f"{self.path}:{line}" if line else self.path


class _Commit(Struct):
    sha: str


class _Branch(Struct):
    commit: _Commit


class _Node(Struct, rename="camel"):
    """Any object of a GraphQL answer, with the fields that we ask for. One is null if there was an error below it."""

    data: "_Node | None" = None
    viewer: User | None = None
    repository: "_Node | None" = None
    issue: "_Node | None" = None
    last_edited_at: datetime | None = None
    pull_request: "_Node | None" = None
    review_threads: "_Node | None" = None
    page_info: "_Node | None" = None
    has_next_page: bool = False
    end_cursor: str | None = None
    nodes: "list[_Node | None]" = []
    is_resolved: bool = False
    comments: "_Node | None" = None
    database_id: int | None = None


class GitHub(RestForge):
    page_size = {"per_page": 100}
    rights_advice = "Let it write issues and pull requests, and read contents, commit statuses, checks and Actions"

    def __init__(self, url: str, repository: str, token: str, cache: Path | None) -> None:
        super().__init__(
            Client(url, token, _HEADERS, cache, seconds_between_writes=_SECONDS_BETWEEN_WRITES), repository
        )
        self._checks, self._is_installation = GitHubChecks(self), token.startswith("ghs_")

    def _graphql(self, query: str, **variables: str | int | None) -> _Node:
        url = self.client.url("/").join("../graphql")  # On an Enterprise Server it is beside /api/v3.
        answer = unless((403, 404), lambda: self.client.query(_Node, url, {"query": query, "variables": variables}))
        return (answer and answer.data) or _Node()

    def _in_repository(self, query: str, **variables: str | int | None) -> _Node:
        owner, _, name = self.repository.partition("/")
        return self._graphql(query, owner=owner, name=name, **variables).repository or _Node()

    def login(self) -> str:
        """An app's installation token may not ask for `/user`, but GraphQL tells it who it is."""
        found = None if self._is_installation else unless((403,), super().login)
        return found or self.client.remembered("login", lambda: login_of(self._graphql(_VIEWER).viewer))

    def missing_rights(self, branch: str) -> list[str]:
        return super().missing_rights(branch) + self._checks.unreadable(self.tip(branch))

    def may_write(self, login: str) -> bool:
        """An app is no collaborator, and asking about one would cost a request with each poll."""
        return not is_app(login) and self.permission_to_write(login)

    def labelled_issues(self, label: str) -> list[Issue]:
        return self.issues_with(label)

    def _events(self, number: int, *kinds: str) -> list[_Event]:
        return [event for event in self.listed(_Event, f"/issues/{number}/events") if event.event in kinds]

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
        edited = self._in_repository(_LAST_EDIT, number=issue.number).issue
        return edited is not None and (edited.last_edited_at is None or edited.last_edited_at < moment)

    def blockers(self, issue: Issue) -> list[Issue]:
        """An Enterprise Server may be too old to have them."""
        found = unless((404,), lambda: self.listed(RestIssue, f"/issues/{issue.number}/dependencies/blocked_by"))
        return [each.as_issue() for each in found or ()]

    def pulls_from(self, branch: str, base: str) -> list[Pull]:
        head = f"{self.repository.partition('/')[0]}:{branch}"
        return [found.as_pull() for found in reversed(self.listed(RestPull, "/pulls", state="all", head=head))]

    def merge_commit(self, pull: Pull) -> str | None:
        """Newer versions of the API have no `merge_commit_sha`."""
        events = unless((403, 404, 410), lambda: self._events(pull.number, "merged"))
        return events[-1].commit_id if events else None

    def reviews(self, pull: Pull) -> Reviews:
        listed = {review.id: review for review in self.listed(_Review, f"/pulls/{pull.number}/reviews")}
        reviews = tuple(
            Review(
                id=review.id,
                author=login_of(review.user),
                verdict=_VERDICTS[review.state],
                body=review.body or "",
                submitted_at=time_of(review.submitted_at),
            )
            for review in listed.values()
            if review.state in _VERDICTS
        )
        places, threads = dict[int, str](), defaultdict[int, list[Comment]](list)
        for line in self.listed(_LineComment, f"/pulls/{pull.number}/comments"):
            comment, review = line.as_comment(), listed.get(line.pull_request_review_id or 0)
            if review and review.state not in _VERDICTS:
                continue  # The token's owner is still writing that review.
            if review and comment.author == "Copilot":  # It has another login for its reviews.
                comment = replace(comment, author=login_of(review.user))
            places.setdefault(first := line.in_reply_to_id or line.id, line.place)
            threads[first].append(comment)
        found = (Thread(place=places[first], comments=tuple(comments)) for first, comments in threads.items())
        return Reviews(reviews=reviews, threads=tuple(found))

    def resolved_threads(self, pull: Pull) -> set[int]:
        """Only GraphQL knows."""
        resolved, after = set[int](), None
        for _ in range(_THREAD_PAGES_MAX):
            found = self._in_repository(_THREADS, number=pull.number, after=after).pull_request
            page = (found and found.review_threads) or _Node()
            firsts = (each.comments.nodes[:1] for each in page.nodes if each and each.is_resolved and each.comments)
            resolved |= {first.database_id for nodes in firsts for first in nodes if first and first.database_id}
            if not (page.page_info and page.page_info.has_next_page):
                break
            after = page.page_info.end_cursor
        return resolved

    def dropped_from_queue(self, pull: Pull) -> datetime | None:
        """The queue lets go of a pull request when it has merged it, too."""
        events = unless((403, 404, 410), lambda: self._events(pull.number, *_QUEUE_EVENTS))
        if not events or events[-1].event != "removed_from_merge_queue" or self.pull(pull.number).state != "open":
            return None
        return events[-1].created_at

    def tip(self, branch: str) -> str:
        return self.client.get(_Branch, f"{self.root}/branches/{quote(branch)}").commit.sha

    def checks(self, commit: str) -> list[CheckResult]:
        return self._checks.results(commit)

    def log_of(self, check: CheckResult, commit: str) -> str:
        return self._checks.log_of(check, commit)
