"""All that the product asks of a forge. Another forge is one subclass of `Forge`, and a row in `connect.py`.

An adapter reports facts in these shapes. Whom to trust, and what to do about a fact, is decided elsewhere.
"""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Literal

from reconciler.config.values import Value
from reconciler.merge.model.pull_request import OpenState


class Issue(Value, frozen=True, kw_only=True):
    number: int
    url: str
    title: str
    body: str
    author: str
    is_open: bool
    labels: tuple[str, ...]
    updated_at: datetime

    def asks_for_work(self, label: str) -> bool:
        return self.is_open and label.casefold() in map(str.casefold, self.labels)


class Labelling(Value, frozen=True, kw_only=True):
    by: str
    at: datetime


class Comment(Value, frozen=True, kw_only=True):
    id: int
    """A later comment has a larger one."""
    author: str
    body: str
    created_at: datetime | None = None
    updated_at: datetime | None = None
    review: int | None = None
    """The review that a line comment is filed under. On Gitea, that of a reply may be somebody else's."""


class Thread(Value, frozen=True, kw_only=True):
    """A line comment, and the replies to it."""

    place: str
    """Its file and line."""
    comments: tuple[Comment, ...]


Verdict = Literal["approves", "requests_changes", "comments", "dismissed"]


class Review(Value, frozen=True, kw_only=True):
    """One that has been submitted."""

    id: int
    author: str
    verdict: Verdict
    body: str
    submitted_at: datetime | None = None


class Reviews(Value, frozen=True, kw_only=True):
    reviews: tuple[Review, ...]
    threads: tuple[Thread, ...]


class Pull(Value, frozen=True, kw_only=True):
    number: int
    url: str
    state: OpenState
    head: str
    body: str = ""
    comments: int = 0


Result = Literal["passed", "failed", "pending", "cancelled"]


class CheckResult(Value, frozen=True, kw_only=True):
    name: str
    """The same on a pull request and on its target."""
    result: Result
    """A check that was skipped has passed, and one that ran out of time has failed."""
    summary: str = ""
    id: int | None = None
    workflow: int | None = None
    """Tells apart the jobs that several workflows have given one name. It may be None where that does not matter."""

    def is_like(self, other: "CheckResult") -> bool:
        """Whether the two are runs of the same check."""
        workflows = {self.workflow, other.workflow} - {None}
        return self.name == other.name and len(workflows) < 2


class Forge(ABC):
    """One repository on a forge. Every method raises ForgeError. Lists are whole, and oldest first.

    `connect.py` makes one from the forge's address, the repository's `owner/name`, the token, and a file for cached
    replies or None.
    """

    rights_advice = "Let it write issues and pull requests, and read the repository and its checks"
    """What `doctor` advises when the token lacks a right."""

    @abstractmethod
    def close(self, *, forget_unused: bool = False) -> None:
        """End the visit. With `forget_unused`, cached replies that it did not ask for are dropped."""

    @abstractmethod
    def login(self) -> str:
        """Of the account that our comments appear under. Empty for an app that cannot find out its own."""

    @abstractmethod
    def missing_rights(self, branch: str) -> list[str]:
        """What the token cannot do that we need, in words. It is found out without a write."""

    @abstractmethod
    def may_write(self, login: str) -> bool: ...

    @abstractmethod
    def labelled_issues(self, label: str) -> list[Issue]:
        """Open issues only, and no pull requests."""

    @abstractmethod
    def issue(self, number: int) -> Issue: ...

    @abstractmethod
    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        """The last time that the label was put on."""

    @abstractmethod
    def is_unedited_since(self, issue: Issue, moment: datetime) -> bool:
        """True only if its title and text are known to be as they were then."""

    @abstractmethod
    def blockers(self, issue: Issue) -> list[Issue]:
        """The issues that it is marked as blocked by, open or not."""

    @abstractmethod
    def comments(self, number: int) -> list[Comment]:
        """The comments of an issue, or in the conversation of a pull request."""

    @abstractmethod
    def add_comment(self, number: int, body: str) -> None: ...

    @abstractmethod
    def edit_comment(self, comment: Comment, body: str) -> None: ...

    @abstractmethod
    def pulls_from(self, branch: str, base: str) -> list[Pull]:
        """Open or not."""

    @abstractmethod
    def open_pull(self, branch: str, base: str, title: str, body: str) -> Pull: ...

    @abstractmethod
    def pull(self, number: int) -> Pull: ...

    @abstractmethod
    def merge_commit(self, pull: Pull) -> str | None: ...

    @abstractmethod
    def describe(self, pull: Pull, body: str) -> None: ...

    @abstractmethod
    def reviews(self, pull: Pull) -> Reviews: ...

    @abstractmethod
    def resolved_threads(self, pull: Pull) -> set[int]:
        """The id of each one's first comment. GitHub counts this request every time, so ask only about new words."""

    def dropped_from_queue(self, pull: Pull) -> datetime | None:
        """When the forge's own merge queue let go of it unmerged, unless it has joined again since."""
        return None

    @abstractmethod
    def tip(self, branch: str) -> str: ...

    @abstractmethod
    def checks(self, commit: str) -> list[CheckResult]:
        """The newest run of each."""

    @abstractmethod
    def log_of(self, check: CheckResult, commit: str) -> str:
        """The part that holds the failure. Empty if the forge does not have it, or will not give it."""
