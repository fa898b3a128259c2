"""The job that talks to the forge. One task's trouble holds up no other, and the forge's own ends the job."""

import contextlib
import re
from collections.abc import Generator

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.config.guards.waivers import blocking_objections
from reconciler.config.settings import ForgeSettings
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.integrations.forge.client import ForgeError, RateLimited
from reconciler.integrations.forge.connect import connect, trust_in
from reconciler.integrations.forge.feedback import failed_checks, remarks, words_of
from reconciler.integrations.forge.model import (
    IssueToFollow,
    NewIssue,
    OpenedPull,
    PullNews,
    PullToFollow,
    PullToOpen,
    Reply,
    Sync,
    Synced,
    Trouble,
    fingerprint_of,
    task_id_of,
)
from reconciler.integrations.forge.rest import unless
from reconciler.integrations.forge.seam import Forge, Issue
from reconciler.integrations.forge.visible import visible_text, without_invisible
from reconciler.store.context import Context

_NEW_ISSUES_MAX = 50
_COMMENTS_WRITTEN_MAX = 20
_ISSUE_CHARACTERS_MAX = 65_536
_MARKER = re.compile(r"\n*<!-- reconcile (?P<task>\S+) (?P<shown>\w+) after (?P<after>\d+) -->\s*\Z")


def sync(context: Context, job: Sync) -> Synced:
    if (settings := context.settings.forge) is None:
        raise Refused("reconciler.yaml has no forge any more")
    try:
        forge = connect(context, settings, context.layout.cache / "forge-etags.json")
    except ForgeError as error:
        return Synced(failure=_trouble(error))
    visit = _Visit(forge, settings)
    try:
        visit.run(job)
    except ForgeError as error:
        visit.found = replace(visit.found, failure=_trouble(error))
    finally:
        forge.client.close(forget_unused=job.polls and visit.found.failure is None)
    return visit.found


def _trouble(error: ForgeError) -> Trouble:
    limit = error if isinstance(error, RateLimited) else None
    return Trouble(
        text=redact(str(error)), is_refusal=error.is_refusal, rate_limited=bool(limit), wait_s=limit and limit.wait_s
    )


class _Visit:
    def __init__(self, forge: Forge, settings: ForgeSettings) -> None:
        self._forge, self._intake, self._trusts = forge, settings.intake, trust_in(forge, settings)
        self._tips: dict[str, str] = {}
        self._login = ""
        self.found = Synced()

    def run(self, job: Sync) -> None:
        self._login = self._forge.login()
        for wanted in job.to_open:
            with self._for_task(wanted.task):
                self.found.opened[wanted.task] = self._open(wanted)
        if job.polls:
            # Issues are read before pull requests. So if a merge has closed an issue, we see the merge too.
            self._read_issues(job)
            for pull in job.pulls:
                with self._for_task(pull.task):
                    self.found.pulls[pull.task] = self._read_pull(pull)
        unshown = [issue for issue in job.issues if not issue.is_shown][:_COMMENTS_WRITTEN_MAX]
        for issue in [*unshown, *(each for each in job.issues if each.is_shown and each.question and job.polls)]:
            with self._for_task(issue.task):
                self._converse(issue)

    @contextlib.contextmanager
    def _for_task(self, task: str) -> Generator[None]:
        try:
            yield
        except ForgeError as error:
            if error.stops_everything:
                raise
            self.found.troubles[task] = _trouble(error)

    def _open(self, wanted: PullToOpen) -> OpenedPull:
        """One that a killed job opened may have been merged or closed since, and is ours all the same."""
        known = self._forge.pulls_from(wanted.branch, wanted.base)
        ended = [pull for pull in known if pull.head == wanted.commit and pull.number > (wanted.closed_before or 0)]
        ours = [pull for pull in known if pull.state == "open"] or ended
        if not (ours or wanted.only_find):
            ours = [self._forge.open_pull(wanted.branch, wanted.base, wanted.title, wanted.body)]
        found = OpenedPull(commit=wanted.commit)
        return replace(found, number=ours[-1].number, url=ours[-1].url) if ours else found

    def _read_issues(self, job: Sync) -> None:
        listed = self._forge.labelled_issues(self._intake.label) if self._intake else []
        labelled = tuple(issue.number for issue in listed)
        for followed in job.issues:
            if followed.number not in labelled:  # A list that changes between two pages can leave one out.
                with self._for_task(followed.task):
                    self._confirm_withdrawal(followed)
        self.found = replace(self.found, labelled=labelled)
        for issue in listed:
            taken = sum(new.is_trusted for new in self.found.new_issues)
            if self._intake and issue.number not in job.taken and taken < _NEW_ISSUES_MAX:
                with self._for_task(task_id_of(issue.number)):
                    new = self._examine(issue, self._intake.label)
                    self.found = replace(self.found, new_issues=(*self.found.new_issues, new))

    def _confirm_withdrawal(self, followed: IssueToFollow) -> None:
        issue = unless((301, 404, 410), lambda: self._forge.issue(followed.number))
        if issue is None or not issue.asks_for_work(followed.label):
            deed = "removal" if issue is None else "unlabelling" if issue.is_open else "closing"
            self.found.withdrawn[followed.task] = f"the {deed} of issue #{followed.number}"

    def _examine(self, listed: Issue, label: str) -> NewIssue:
        labelling = self._forge.labelling(listed, label)
        new = NewIssue(
            number=listed.number, url=listed.url, labeller=labelling.by if labelling else "", is_trusted=False
        )
        if labelling is None or not self._trusts(labelling.by):
            return new
        # The list may be older than that label, and its text is then not the one that was labelled.
        issue = self._forge.issue(listed.number)
        title, text = one_line(without_invisible(issue.title), 300), visible_text(issue.body[:_ISSUE_CHARACTERS_MAX])
        objections = blocking_objections(f"{title}\n\n{text}")
        if not (self._trusts(issue.author) or self._forge.is_unedited_since(issue, labelling.at)):
            doubt = f"its author {issue.author} is not trusted, and may have edited it after {labelling.by} labelled it"
        elif len(issue.body) > _ISSUE_CHARACTERS_MAX:
            doubt = f"its text was cut at {_ISSUE_CHARACTERS_MAX:,} characters"
        else:
            doubt = next((f"its text {objection.complaint}" for objection in objections.values()), "")
        return replace(new, is_trusted=True, title=redact(title), text=redact(text), doubt=doubt)

    def _read_pull(self, followed: PullToFollow) -> PullNews:
        pull = self._forge.pull(followed.number)
        news = PullNews(number=pull.number, state=pull.state, head=pull.head, ours=followed.ours)
        if pull.state != "open":
            return replace(news, merge_commit=self._forge.merge_commit(pull) if pull.state == "merged" else None)
        if followed.base not in self._tips:
            self._tips[followed.base] = self._forge.tip(followed.base)
        news = replace(news, tip=self._tips[followed.base])
        if followed.ours is None:
            return news
        # The checks of somebody else's commit are theirs, and so are those of our last but one.
        checks = failed_checks(self._forge, pull.head, news.tip, followed.seen) if pull.head == followed.ours else ()
        return replace(news, checks=checks, remarks=remarks(self._forge, pull, self._trusts, followed.seen))

    def _converse(self, issue: IssueToFollow) -> None:
        """Bring our one comment up to date, and read the replies to its question.

        The comment's marker says which comments came before its present text. So a reply is not lost if the job that
        wrote the question is killed. The token may be the operator's own, so only the marker shows which is ours.
        """
        comments, shown = self._forge.comments(issue.number), fingerprint_of(issue.text, issue.question)
        marked = ((each, _MARKER.search(each.body)) for each in comments if each.author == self._login)
        ours, marker = next(
            ((each, found) for each, found in marked if found and found["task"] == issue.task), (None, None)
        )
        if marker is None or marker["shown"] != shown:
            newest = max((each.id for each in comments), default=0)
            body = f"{issue.text}\n\n<!-- reconcile {issue.task} {shown} after {newest} -->"
            self._forge.edit_comment(ours, body) if ours else self._forge.add_comment(issue.number, body)
        elif issue.question:
            later = (each for each in comments if each.id > int(marker["after"]) and each is not ours)
            said = [
                (each.author, text) for each in later if self._trusts(each.author) and (text := words_of(each.body))
            ]
            if said:
                by, texts = ", ".join(dict.fromkeys(author for author, _ in said)), [text for _, text in said]
                self.found.replies[issue.task] = Reply(question=issue.question, by=by, text="\n\n".join(texts))
        self.found.shown[issue.task] = shown
