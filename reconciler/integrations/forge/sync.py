"""The job that talks to the forge. One task's trouble holds up no other, and the forge's own ends the job."""

import contextlib
from collections.abc import Generator

from reconciler.config.compiled import digest
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.config.guards.waivers import blocking_objections
from reconciler.config.repositories import about
from reconciler.config.settings import ForgeSettings
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.integrations.forge.client import ForgeError, RateLimited
from reconciler.integrations.forge.connect import connect, trust_in, trust_in_bots
from reconciler.integrations.forge.feedback import ci_state, failed_checks
from reconciler.integrations.forge.model import (
    IssueTalk,
    IssueToFollow,
    NewIssue,
    OpenedPull,
    PullNews,
    PullToFollow,
    PullToOpen,
    PullToTell,
    Remark,
    Reply,
    Sync,
    Synced,
    Trouble,
    fingerprint_of,
    link_id,
    task_id_of,
)
from reconciler.integrations.forge.remarks import Marker, hear, marker_of, remark_of
from reconciler.integrations.forge.rest import unless
from reconciler.integrations.forge.seam import Comment, Forge, Issue
from reconciler.integrations.forge.texts import with_our_part
from reconciler.integrations.forge.visible import visible_text, without_invisible
from reconciler.store.context import Context

_NEW_ISSUES_MAX = 50
_COMMENTS_WRITTEN_MAX = 20
_ISSUE_CHARACTERS_MAX = 65_536


def sync(context: Context, job: Sync) -> Synced:
    if (settings := about(context.settings, job.repository).forge) is None:
        raise Refused("reconciler.yaml has no forge any more")
    try:
        forge = connect(context, settings, context.layout.cache / f"{link_id(job.repository)}-etags.json")
    except ForgeError as error:
        return Synced(failure=_trouble(error))
    visit = _Visit(forge, settings)
    try:
        visit.run(job)
    except ForgeError as error:
        visit.found = replace(visit.found, failure=_trouble(error))
    finally:
        forge.close(forget_unused=job.polls and visit.found.failure is None)
    return visit.found


def _trouble(error: ForgeError) -> Trouble:
    limit = error if isinstance(error, RateLimited) else None
    return Trouble(
        text=redact(str(error)), is_refusal=error.is_refusal, rate_limited=bool(limit), wait_s=limit and limit.wait_s
    )


class _Visit:
    def __init__(self, forge: Forge, settings: ForgeSettings) -> None:
        self._forge, self._intake, self._trusts = forge, settings.intake, trust_in(forge, settings)
        self._is_trusted_bot = trust_in_bots(settings)
        self._tips: dict[str, str] = {}
        self._login = ""
        self.found = Synced()

    def run(self, job: Sync) -> None:
        self._login = self._forge.login()
        for wanted in job.to_open:
            with self._for_task(wanted.task):
                self.found.opened[wanted.task] = self._open(wanted)
        for told in job.to_tell:
            with self._for_task(told.task):
                self._tell(told)
        if job.polls:
            # Issues are read before pull requests. So if a merge has closed an issue, we see the merge too.
            self._read_issues(job)
            for pull in job.pulls:
                with self._for_task(pull.task):
                    self.found.pulls[pull.task] = self._read_pull(pull)
        unshown = [issue for issue in job.issues if not issue.is_shown][:_COMMENTS_WRITTEN_MAX]
        for issue in [*unshown, *(each for each in job.issues if each.is_shown and job.polls)]:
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
        found = OpenedPull(commit=wanted.commit, described=digest(wanted.body))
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
            taken = sum(new.is_trusted and not new.blockers for new in self.found.new_issues)
            if self._intake and issue.number not in job.taken and taken < _NEW_ISSUES_MAX:
                with self._for_task(task_id_of(job.repository, issue.number)):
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
        if blockers := tuple(each.url for each in self._forge.blockers(listed) if each.is_open):
            return replace(new, is_trusted=True, blockers=blockers)
        # The list may be older than that label, and its text is then not the one that was labelled.
        issue = self._forge.issue(listed.number)
        title, body = one_line(without_invisible(issue.title), 300), visible_text(issue.body[:_ISSUE_CHARACTERS_MAX])
        comments = self._forge.comments(issue.number)
        said = "".join(f"\n\n## {one_line(each.by)} commented\n\n{each.text}" for each in self._trusted(comments, 0))
        text = body + said[:_ISSUE_CHARACTERS_MAX]
        objections = blocking_objections(f"{title}\n\n{text}")
        if not (self._trusts(issue.author) or self._forge.is_unedited_since(issue, labelling.at)):
            doubt = f"its author {issue.author} is not trusted, and may have edited it after {labelling.by} labelled it"
        elif max(len(issue.body), len(said)) > _ISSUE_CHARACTERS_MAX:
            doubt = f"its text was cut at {_ISSUE_CHARACTERS_MAX:,} characters"
        else:
            doubt = next((f"its text {objection.complaint}" for objection in objections.values()), "")
        return replace(
            new, is_trusted=True, title=redact(title), text=redact(text), doubt=doubt, heard=_newest(comments)
        )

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
        results, dealt_with = self._forge.checks(pull.head), {*followed.seen, *followed.held}
        # The failures of somebody else's commit are theirs, and so are those of our last but one.
        own = results if pull.head == followed.ours else []
        heard = hear(self._forge, pull, self._login, self._trusts, self._is_trusted_bot, set(followed.seen))
        dropped_at = self._forge.dropped_from_queue(pull)
        return replace(
            news,
            ci=ci_state(results),
            checks=failed_checks(self._forge, own, pull.head, news.tip, dealt_with),
            remarks=heard.remarks,
            unheard=heard.unheard,
            dropped_at=dropped_at.timestamp() if dropped_at else None,
        )

    def _ours(self, comments: list[Comment], task: str) -> list[tuple[Comment, Marker]]:
        marked = ((comment, marker_of(comment, self._login)) for comment in comments)
        return [(comment, marker) for comment, marker in marked if marker and marker.task == task]

    def _trusted(self, comments: list[Comment], after: int) -> list[Remark]:
        """What trusted people have said since the comment with that id."""
        later = (each for each in comments if each.id > after and not marker_of(each, self._login))
        said = (remark_of("comment", each.id, each.author, each.body, self._login) for each in later)
        return [remark for remark in said if remark.text and self._trusts(remark.by)]

    def _reply(self, comments: list[Comment], marker: Marker, question: str) -> Reply | None:
        if not (said := self._trusted(comments, marker.after)):
            return None
        by, text = ", ".join(dict.fromkeys(each.by for each in said)), "\n\n".join(each.text for each in said)
        return Reply(question=question, by=by, text=text, keys=tuple(each.key for each in said))

    def _tell(self, told: PullToTell) -> None:
        """Post what is not on the pull request yet, and renew its description."""
        comments = self._forge.comments(told.number) if told.posts else []
        markers = {marker.shown: marker for _, marker in self._ours(comments, told.task)}
        for post in told.posts:
            if post.key not in markers:
                self._forge.add_comment(told.number, Marker(told.task, post.key, _newest(comments)).below(post.text))
            elif post.is_question and (reply := self._reply(comments, markers[post.key], post.key)):
                self.found.pull_replies[told.task] = reply
        if told.description:
            pull = self._forge.pull(told.number)
            if (body := with_our_part(pull.body, told.description)) != pull.body:
                self._forge.describe(pull, body)
            self.found.described[told.task] = digest(told.description)
        self.found.posted[told.task] = tuple(post.key for post in told.posts)

    def _converse(self, issue: IssueToFollow) -> None:
        """Bring our one comment up to date, and read what trusted people have said.

        The comment's marker says which comments came before its present text. So a reply to its question is not lost
        if the job that wrote the question is killed.
        """
        comments, shown = self._forge.comments(issue.number), fingerprint_of(issue.text, issue.question)
        ours, marker = next(iter(self._ours(comments, issue.task)), (None, None))
        if marker and marker.shown == shown:
            if issue.question and (reply := self._reply(comments, marker, issue.question)):
                self.found.replies[issue.task] = reply
        elif issue.question or not issue.is_shown:  # One that a person has deleted comes back only with news.
            body = Marker(issue.task, shown, _newest(comments)).below(issue.text)
            self._forge.edit_comment(ours, body) if ours else self._forge.add_comment(issue.number, body)
        self.found.shown[issue.task] = shown
        remarks = () if issue.heard is None else tuple(self._trusted(comments, issue.heard))
        self.found.talk[issue.task] = IssueTalk(remarks=remarks, heard=max(_newest(comments), issue.heard or 0))


def _newest(comments: list[Comment]) -> int:
    return max((comment.id for comment in comments), default=0)
