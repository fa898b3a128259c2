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
    place: str = ""
    """The file and line of a line comment."""


class Review(Value, frozen=True, kw_only=True):
    """One that has been submitted, and not dismissed."""

    id: int
    author: str
    verdict: Literal["approves", "requests_changes", "comments"]
    body: str
    line_comments: tuple[Comment, ...] = ()


class Pull(Value, frozen=True, kw_only=True):
    number: int
    url: str
    state: OpenState
    head: str
    comments: int = 0


class CheckResult(Value, frozen=True, kw_only=True):
    name: str
    """The same on a pull request and on its target."""
    result: Literal["passed", "failed", "pending"]
    """A check that was skipped or cancelled has not failed."""
    summary: str = ""
    id: int | None = None


class Forge(ABC):
    """Every method raises ForgeError. Lists are whole, and oldest first."""

    @abstractmethod
    def login(self) -> str:
        """Of the token's owner."""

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
    def comments(self, number: int) -> list[Comment]:
        """Of an issue, or in the conversation of a pull request."""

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
    def reviews(self, pull: Pull) -> list[Review]: ...

    @abstractmethod
    def tip(self, branch: str) -> str: ...

    @abstractmethod
    def checks(self, commit: str) -> list[CheckResult]:
        """The latest result of each."""

    @abstractmethod
    def log_of(self, check: CheckResult, commit: str) -> str:
        """The end of it. Empty if the forge does not have it, or will not give it."""
