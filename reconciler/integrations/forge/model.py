"""The forge's records, and the one job that talks to it.

A forge wants its requests one at a time, and limits them for the whole token. So all reading and writing is one job,
`Sync`, with one back-off. It is given what should be true there, looks, writes only what is missing, and reports what
it saw. That makes it safe to run again after a kill. Each answer says what it is about, since tasks move meanwhile.
"""

from enum import StrEnum

from reconciler.config.compiled import digest
from reconciler.config.values import Value
from reconciler.core.effects import SIMULATED, Facts, Job, Outside
from reconciler.core.machine import StateMachine
from reconciler.core.record import Record, initial
from reconciler.integrations.forge.seam import Verdict
from reconciler.merge.model.pull_request import CiState, OpenState


class LinkState(StrEnum):
    RESTING = "resting"
    SYNCING = "syncing"


class ForgeLink(Record, frozen=True, kw_only=True):
    machine = StateMachine({LinkState.RESTING: (LinkState.SYNCING,), LinkState.SYNCING: (LinkState.RESTING,)})

    state: LinkState = initial(LinkState.RESTING)
    repository: str = ""
    """Whose forge it is. Each repository that has one has a link."""
    polls: bool = False
    """The present job reads everything. Between polls, a job only writes."""
    polled_at: float = 0
    failures: int = 0
    rest_s: float = 0
    down: bool = False
    """People have been told that it fails."""
    stuck: tuple[str, ...] = ()
    """The tasks whose writes have failed. They are tried again with each poll, and no sooner."""

    @property
    def key(self) -> str:
        """A problem lasts for as long as its subject's key, so this one does not change with each poll."""
        return f"{self.id}@{'down' if self.down else 'up'}"


class IssueState(StrEnum):
    IGNORED = "ignored"
    """The issue has the label, and is no task."""
    FOLLOWED = "followed"
    WITHDRAWN = "withdrawn"
    """The issue was closed or lost its label, and its task was cancelled for that. A person may retry the task."""
    ENDED = "ended"
    """Its comment says how its task ended. The record stays while the issue has the label."""


_S = IssueState


class ForgeIssue(Record, frozen=True, kw_only=True):
    """An issue that we follow. The record has its task's id."""

    machine = StateMachine(
        {
            _S.IGNORED: (_S.FOLLOWED, _S.WITHDRAWN, _S.ENDED),
            _S.FOLLOWED: (_S.WITHDRAWN, _S.ENDED),
            _S.WITHDRAWN: (_S.FOLLOWED, _S.ENDED),
            _S.ENDED: (_S.WITHDRAWN,),
        }
    )

    state: IssueState = initial(_S.IGNORED)
    number: int
    repository: str = ""
    shown: str = ""
    """The digest of what its comment says."""
    heard: int | None = None
    """The id of its newest comment that has been dealt with. None if that is not known."""


class IssueToFollow(Value, frozen=True, kw_only=True):
    task: str
    number: int
    label: str
    text: str
    """What our comment should say."""
    question: str = ""
    """The fingerprint of the question that it shows."""
    is_shown: bool = False
    heard: int | None = None


class PullToOpen(Value, frozen=True, kw_only=True):
    task: str
    branch: str
    base: str
    commit: str
    title: str
    body: str
    only_find: bool = False
    """`pr_command` has opened it."""
    closed_before: int | None = None
    """An earlier pull request of the task, which must not pass for the new one."""


class PullToFollow(Value, frozen=True, kw_only=True):
    task: str
    number: int
    base: str
    ours: str | None
    """The commit that we pushed last. None while the task is not ready for feedback."""
    seen: tuple[str, ...] = ()
    held: tuple[str, ...] = ()
    """The keys of what waits for a round that cannot be had."""


class Post(Value, frozen=True, kw_only=True):
    """A comment on a pull request, which is written once for its key."""

    key: str
    text: str
    is_question: bool = False
    """If so, its key is the question's fingerprint, and the replies to it are read."""


class PullToTell(Value, frozen=True, kw_only=True):
    task: str
    number: int
    posts: tuple[Post, ...]
    description: str | None = None
    """Our part of it, if that may have changed."""


class NewIssue(Value, frozen=True, kw_only=True):
    number: int
    url: str
    labeller: str
    is_trusted: bool
    """Whether its labeller is. If not, its words are left where they are."""
    title: str = ""
    text: str = ""
    doubt: str = ""
    """Why a person should read it first."""
    heard: int = 0
    """The id of its newest comment. The trusted ones are part of its text."""
    blockers: tuple[str, ...] = ()
    """The addresses of the open issues that it is blocked by. Its words are not read until they are closed."""


class Reply(Value, frozen=True, kw_only=True):
    question: str
    by: str
    text: str
    keys: tuple[str, ...] = ()
    """Of the remarks that it is made of."""


class OpenedPull(Value, frozen=True, kw_only=True):
    commit: str
    number: int | None = None
    """None if it was only looked for, and not found."""
    url: str = ""
    described: str = ""
    """The digest of the description that it was opened with."""


class Remark(Value, frozen=True, kw_only=True):
    """Something that a trusted person or bot has said on a pull request or an issue."""

    key: str
    by: str
    text: str
    is_command: bool
    """It starts with `/revise`."""
    at: float = 0
    """When it appeared on the page, if the forge says so."""
    mentions_us: bool = False
    is_from_a_bot: bool = False
    verdict: Verdict | None = None
    """Of the review that it is part of."""
    place: str = ""
    """The file and line of a line comment."""
    thread: str = ""
    """What it replies to, quoted."""
    is_void: bool = False
    """Its thread is resolved, its review was dismissed, or its author has approved since."""


class IssueTalk(Value, frozen=True, kw_only=True):
    remarks: tuple[Remark, ...]
    """Those that are new."""
    heard: int


class FailedCheck(Value, frozen=True, kw_only=True):
    key: str
    name: str
    output: str = ""
    fails_on_target: bool = False


class PullNews(Value, frozen=True, kw_only=True):
    number: int
    state: OpenState
    head: str
    tip: str = ""
    merge_commit: str | None = None
    ours: str | None = None
    remarks: tuple[Remark, ...] = ()
    unheard: tuple[str, ...] = ()
    checks: tuple[FailedCheck, ...] = ()
    ci: CiState = CiState()
    dropped_at: float | None = None
    """When the forge's merge queue let go of it."""


class Trouble(Value, frozen=True, kw_only=True):
    text: str
    is_refusal: bool = False
    rate_limited: bool = False
    wait_s: float | None = None


class Synced(Facts, frozen=True, kw_only=True):
    """Each mapping is by task. What was found before a failure still counts."""

    opened: dict[str, OpenedPull] = {}
    labelled: tuple[int, ...] | None = None
    """The open issues with the label, if they were listed."""
    new_issues: tuple[NewIssue, ...] = ()
    withdrawn: dict[str, str] = {}
    pulls: dict[str, PullNews] = {}
    shown: dict[str, str] = {}
    replies: dict[str, Reply] = {}
    talk: dict[str, IssueTalk] = {}
    posted: dict[str, tuple[str, ...]] = {}
    """The keys of the posts that are on its pull request."""
    described: dict[str, str] = {}
    """The digest of our part of its description."""
    pull_replies: dict[str, Reply] = {}
    troubles: dict[str, Trouble] = {}
    failure: Trouble | None = None


class Sync(Job[Synced], frozen=True, kw_only=True):
    patience_s = 5

    repository: str = ""
    polls: bool
    taken: tuple[int, ...] = ()
    """The issues that need no look at who labelled them."""
    issues: tuple[IssueToFollow, ...] = ()
    to_open: tuple[PullToOpen, ...] = ()
    pulls: tuple[PullToFollow, ...] = ()
    to_tell: tuple[PullToTell, ...] = ()

    def preview(self, outside: Outside) -> Synced:
        return Synced(
            opened={pull.task: OpenedPull(commit=pull.commit, number=0, url=SIMULATED) for pull in self.to_open},
            shown={issue.task: fingerprint_of(issue.text, issue.question) for issue in self.issues},
            posted={pull.task: tuple(post.key for post in pull.posts) for pull in self.to_tell},
            described={pull.task: digest(pull.description) for pull in self.to_tell if pull.description},
        )


def fingerprint_of(comment: str, question: str) -> str:
    """The same question may be asked twice, and an old reply must not answer it again."""
    return digest(comment + question)[:16]


def task_id_of(repository: str, number: int) -> str:
    return f"{repository}-issue-{number}".removeprefix("-")


def link_id(repository: str) -> str:
    return f"forge+{repository}".removesuffix("+")
