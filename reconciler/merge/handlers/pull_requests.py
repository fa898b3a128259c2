"""The jobs of merge_policy pr."""

import contextlib
import re
import subprocess

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.errors import Refused
from reconciler.files import read_tail
from reconciler.git.command import GitFailed
from reconciler.git.repository import Repository
from reconciler.merge.handlers import commits
from reconciler.merge.handlers.commits import open_repository
from reconciler.merge.handlers.landing import follow_remote
from reconciler.merge.handlers.shared_branch import (
    already_public,
    holds_all_of,
    included,
    joined,
    on_top_of,
    remote_head,
    remove_from_remote,
)
from reconciler.merge.model.change import candidate_sha
from reconciler.merge.model.jobs import Looked, LookForMerge, Propose, Publish, Published
from reconciler.merge.model.work import Work
from reconciler.store.context import Context, without_our_secrets

_COMMITS_SEARCHED = 100
_PATHS_NAMED = 50
_UNSET = (
    "merge_policy pr needs repository.remote, and a forge or repository.pr_command; set them, then cancel and retry"
)
_ADDRESS = re.compile(r"https?://[\w.:-]+/[\w./~-]+/(?:pulls?|merge_requests|pull-requests)/\d+", re.ASCII)


def publish(context: Context, job: Publish) -> Published:
    work, remote, earlier = job.work, job.work.terms.target.remote, job.work.pull_request
    if not remote:
        raise Refused(_UNSET)
    with open_repository(context, work.terms.target) as repository:
        saved = commits.point_branch(repository, work, candidate_sha(work.change))
        # The local branch gets another name if a person checks it out, and the pull request cannot follow that.
        branch = earlier.branch if earlier else saved.branch
        theirs = remote_head(repository, work, branch)
        if earlier and earlier.state == "open":
            if theirs is None:
                return Published(saved=saved, branch=branch, found="gone")
            if _merged_as(repository, work, theirs, commits.tip_for(repository, work)):
                return Published(saved=saved, branch=branch, found="merged")
        changed = _changed(repository, work, saved.commit) if earlier else ()
        if theirs and theirs != included(repository, work):
            # An earlier run of this job may have been killed after its push.
            is_ours = repository.tree_of(theirs) == repository.tree_of(saved.commit)
            found = "ours" if is_ours else "theirs"
            return Published(saved=saved, branch=branch, found=found, head=theirs, changed=changed)
        commit = on_top_of(repository, work, theirs, saved.commit) if theirs else saved.commit
        if commit == theirs:
            return Published(saved=saved, branch=branch, found="complete", head=theirs)
        repository.pin(work.id, "head", commit)
        repository.push(remote, f"{commit}:refs/heads/{branch}", lease=f"refs/heads/{branch}:{theirs or ''}")
    return Published(saved=saved, branch=branch, found="ours", head=commit, changed=changed)


def _changed(repository: Repository, work: Work, candidate: str) -> tuple[str, ...]:
    before = already_public(repository, work, repository.parent_of(candidate))
    return tuple(one_line(each.path) for each in repository.differences(before, candidate)[:_PATHS_NAMED])


def propose(context: Context, job: Propose) -> str | None:
    if not job.command:
        raise Refused(_UNSET)
    try:
        code = subprocess.call(
            job.command,
            cwd=context.layout.resolve(job.target.repository),
            env=without_our_secrets(context),
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise Refused(f"pr_command could not be started: {error}") from None
    said = redact(read_tail(context.layout.log(job.key), 4000))
    if code:
        raise Refused(f"pr_command exited {code}: {one_line(said[-300:], 300)}")
    return next(reversed(_ADDRESS.findall(said)), None)


def look_for_merge(context: Context, job: LookForMerge) -> Looked:
    work, pull_request, target = job.work, job.work.pushed, job.work.terms.target
    with open_repository(context, target) as repository:
        # The branch comes first. If it is gone because it was merged, the target then shows the merge.
        # A round may be fetching at this moment, so these go to other refs.
        head = remote_head(repository, work, pull_request.branch, "watched-head")
        tip = repository.tip(target.branch, target.remote, work.id, "watched-tip")
        versions = [commit for commit in (head or job.last_head, pull_request.pushed) if commit]
        known = [commit for commit in dict.fromkeys(versions) if repository.has_commit(commit)]
        merged_as = next(filter(None, (_merged_as(repository, work, each, tip) for each in known)), job.merged_as)
        # The branch as it was last seen may be older than our latest push.
        theirs = [
            each for each in known if known[-1] == pull_request.pushed and not repository.is_ancestor(each, known[-1])
        ]
        is_missed = bool(merged_as) and _lacks_revision(repository, work, merged_as or tip, theirs)
        if merged_as:
            follow_remote(repository, target, tip)
        if merged_as and head == pull_request.pushed and not is_missed:
            with contextlib.suppress(GitFailed):  # The work has landed, and a branch that is left does no harm.
                remove_from_remote(repository, target.remote or "", pull_request.branch, pull_request.pushed)
        conflicts = joined(repository, head, tip)[1] if head and not merged_as else []
        if job.task_has_ended:  # Its cleanup has been done, and would not come again for these refs.
            repository.unpin(work.id)
    return Looked(
        head=head,
        tip=tip,
        merged_as=merged_as,
        conflicts=tuple(map(one_line, conflicts[:_PATHS_NAMED])),
        altered=pull_request.pushed if theirs else None,
        missed=pull_request.pushed if is_missed else None,
    )


def _lacks_revision(repository: Repository, work: Work, merged_as: str, theirs: list[str]) -> bool:
    """Whether a revision was pushed too late for the merge. `theirs` is what people have made of it since."""
    if not (work.pushed.revised and repository.has_commit(merged_as) and repository.has_commit(work.pushed.pushed)):
        return False
    return not any(holds_all_of(repository, merged_as, version) for version in (work.pushed.pushed, *theirs))


def _merged_as(repository: Repository, work: Work, head: str, tip: str) -> str | None:
    """A forge may merge, rebase or squash, and may rewrite the message."""
    span = f"{head}..{tip}"
    if repository.is_ancestor(head, tip):
        # A branch that somebody has reset to the target holds nothing of ours.
        return head if repository.is_ancestor(work.pushed.pushed, head) else None
    if named := commits.commits_with(repository, commits.TASK, work.id, span):
        ours = named[0] if work.pushed.revised else named[-1]
        # After a rebase, the commits that people had added follow ours.
        later = repository.objects.text("rev-list", "--first-parent", "--reverse", f"{ours}..{tip}").split()
        candidates = (ours, *later[:_COMMITS_SEARCHED]) if head != work.pushed.pushed else ()
        return next((commit for commit in candidates if holds_all_of(repository, commit, head)), ours)
    fork = repository.objects.text("merge-base", head, tip, ok=(0, 1))
    changed = repository.differences(fork, head) if fork else []
    options = ("--literal-pathspecs", "rev-list", f"--max-count={_COMMITS_SEARCHED}", "--reverse")
    touching = repository.objects.text(*options, span, "--", changed[0].path).split() if changed else []
    for commit in (*touching, *([tip] if touching else [])):
        if holds_all_of(repository, commit, head):
            return commit
    return None
