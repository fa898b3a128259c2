"""Reads what has been said on a pull request, as facts. `rounds.py` decides which of it is a request for work.

A stranger's words leave here in one case only: they begin a thread, and a trusted person has replied to them.
"""

import re
from collections.abc import Callable, Container, Iterator
from datetime import datetime
from functools import cache
from typing import NamedTuple

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.config.guards.waivers import blocking_objections
from reconciler.config.values import replace
from reconciler.integrations.forge.connect import Trust
from reconciler.integrations.forge.model import Remark
from reconciler.integrations.forge.rest import is_app
from reconciler.integrations.forge.seam import Comment, Forge, Pull, Review, Thread
from reconciler.integrations.forge.texts import fenced
from reconciler.integrations.forge.visible import visible_text

_WORDS_MAX = 65_536
_EARLIER_COMMENTS_MAX = 5
_EARLIER_CHARACTERS_MAX = 5000
_MARKER = re.compile(r"^<!-- reconcile (?P<task>\S+) (?P<shown>\w+) after (?P<after>\d+) -->\s*\Z", re.MULTILINE)
_COMMAND = re.compile(r"\s*/revise(?![\w/-])", re.IGNORECASE)
_QUOTED = re.compile(r"^ {0,3}>.*|^ {0,3}```(?s:.*?)(?:^ {0,3}```|\Z)|`[^`\n]*`", re.MULTILINE)


class Marker(NamedTuple):
    """The hidden last line of each comment of ours. The token may be the operator's own, so a login is not enough."""

    task: str
    shown: str
    """Stands for what the comment says."""
    after: int
    """The newest comment that there was when this text was written."""

    def below(self, text: str) -> str:
        return f"{text}\n\n<!-- reconcile {self.task} {self.shown} after {self.after} -->"


def marker_of(comment: Comment, our_login: str) -> Marker | None:
    """None unless the comment is ours."""
    is_our_account = comment.author == our_login if our_login else is_app(comment.author)
    found = _MARKER.search(comment.body) if is_our_account else None
    return found and Marker(found["task"], found["shown"], int(found["after"]))


def words_of(markdown: str) -> str:
    return redact(visible_text(markdown[:_WORDS_MAX]))


def remark_of(kind: str, number: int, author: str, body: str, our_login: str) -> Remark:
    """One that is edited so as to address us gets a new key, and so is heard again. No other edit is."""
    text, name = words_of(body), re.escape(our_login.removesuffix("[bot]"))
    is_command = bool(_COMMAND.match(text))
    mentions_us = bool(name and re.search(rf"(?i)(?<![\w/@-])@{name}(?![\w/-]|\.\w)", _QUOTED.sub("", text)))
    key = f"{kind} {number}" + " to us" * (is_command or mentions_us)
    return Remark(key=key, by=author, text=text, is_command=is_command, mentions_us=mentions_us)


class Heard(NamedTuple):
    remarks: tuple[Remark, ...]
    """The new ones of those who are trusted."""
    unheard: tuple[str, ...]
    """The logins of the others who have said something that still stands."""


def hear(forge: Forge, pull: Pull, our_login: str, people: Trust, bots: Trust, seen: Container[str]) -> Heard:
    def trusts(login: str) -> bool:
        return bots(login) or people(login)

    reading = _Reading(forge, pull, our_login, trusts, seen)
    # Where two differ the later holds, so they must come in the order in which they were made.
    said = sorted((each for each in reading.remarks() if each.text and each.key not in seen), key=lambda each: each.at)
    unheard = (
        remark.by for remark in said if not (trusts(remark.by) or remark.is_void or remark.verdict == "approves")
    )
    trusted = (_of_a_bot(remark) if bots(remark.by) else remark for remark in said if trusts(remark.by))
    return Heard(tuple(trusted), tuple(dict.fromkeys(filter(None, unheard))))


def _of_a_bot(remark: Remark) -> Remark:
    """A bot repeats what it has read, and anybody may have written that."""
    complaints = (objection.complaint for objection in blocking_objections(remark.text).values())
    text = next((f"Its finding is left out, since it {complaint}." for complaint in complaints), remark.text)
    return replace(remark, text=text, is_from_a_bot=True)


def _latest(*times: datetime | None) -> float:
    return max((time.timestamp() for time in times if time), default=0)


class _Reading:
    def __init__(self, forge: Forge, pull: Pull, our_login: str, trusts: Trust, seen: Container[str]) -> None:
        self._login, self._trusts, self._seen = our_login, trusts, seen
        found = forge.reviews(pull)
        self._reviews, self._threads = found.reviews, found.threads
        self._comments = forge.comments(pull.number) if pull.comments else []
        self._resolved: Callable[[], set[int]] = cache(lambda: forge.resolved_threads(pull))

    def remarks(self) -> Iterator[Remark]:
        lines = (comment for thread in self._threads for comment in thread.comments)
        with_lines = {(comment.review, comment.author) for comment in lines}
        for review in self._reviews:
            is_bare = review.verdict == "requests_changes" and (review.id, review.author) not in with_lines
            remark = remark_of("review", review.id, review.author, review.body, self._login)
            is_void = review.verdict == "dismissed" or any(self._settlements(review.author, review.id))
            text = remark.text or "They requested changes." * is_bare
            yield replace(remark, text=text, verdict=review.verdict, is_void=is_void, at=_latest(review.submitted_at))
        for thread in self._threads:
            yield from (self._on_a_line(thread, position) for position in range(len(thread.comments)))
        for comment in self._comments:
            if not marker_of(comment, self._login):
                remark = remark_of("comment", comment.id, comment.author, comment.body, self._login)
                yield replace(remark, at=_latest(comment.created_at))

    def _settlements(self, author: str, after_review: int | None) -> Iterator[Review]:
        """Their later approvals. A dismissed review counts too, since GitHub no longer says whether it was one."""
        ids = [review.id for review in self._reviews]
        later = self._reviews[ids.index(after_review) + 1 :] if after_review in ids else ()
        return (each for each in later if each.author == author and each.verdict in ("approves", "dismissed"))

    def _on_a_line(self, thread: Thread, position: int) -> Remark:
        comment = thread.comments[position]
        remark = remark_of("line", comment.id, comment.author, comment.body, self._login)
        own = next((each for each in self._reviews if (each.id, each.author) == (comment.review, comment.author)), None)
        # Gitea files a reply under the review that began the thread, so only its time shows what came first.
        is_void = bool(own and own.verdict == "dismissed") or any(
            not (comment.created_at and each.submitted_at and comment.created_at > each.submitted_at)
            for each in self._settlements(comment.author, comment.review)
        )
        remark = replace(remark, place=one_line(thread.place, 300), verdict=own and own.verdict, is_void=is_void)
        # A line comment that is drafted for a review appears when that is submitted.
        remark = replace(remark, at=_latest(comment.created_at, own and own.submitted_at))
        if is_void or remark.key in self._seen or not (remark.text and self._trusts(remark.by)):
            return remark
        return replace(remark, is_void=thread.comments[0].id in self._resolved(), thread=self._before(thread, position))

    def _before(self, thread: Thread, position: int) -> str:
        """What a reply answers: the thread's first comment, and what trusted people have said since."""
        earlier, reply = thread.comments[:position], thread.comments[position]
        trusted = [comment for comment in earlier[1:] if self._trusts(comment.author)]
        return "\n\n".join(
            self._quoted(comment, reply) for comment in (*earlier[:1], *trusted[-_EARLIER_COMMENTS_MAX:])
        )

    def _quoted(self, comment: Comment, reply: Comment) -> str:
        author, text = one_line(comment.author), words_of(comment.body)[:_EARLIER_CHARACTERS_MAX]
        if not self._trusts(comment.author):
            if comment.updated_at and reply.created_at and comment.updated_at > reply.created_at:
                return f"What {author} wrote is left out, since it may have been edited after the reply."
            for objection in blocking_objections(text).values():
                return f"What {author} wrote is left out, since it {objection.complaint}."
        return f"{author} wrote:\n\n{fenced(text)}"
