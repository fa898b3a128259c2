"""The jobs of merge_policy pr."""

import re
import subprocess

from reconciler.errors import Refused
from reconciler.files import read_tail
from reconciler.git import commits
from reconciler.git.commits import open_repository
from reconciler.git.landing import follow_remote
from reconciler.git.repository import Repository
from reconciler.git.shared_branch import has_commit, included, joined, on_top_of, remote_head
from reconciler.guards.secrets import redact
from reconciler.guards.text import one_line
from reconciler.model.change import candidate_sha
from reconciler.model.change_jobs import Looked, LookForMerge, Propose, Publish, Published
from reconciler.model.task import TaskView, change_of, pull_request_of, terms_of
from reconciler.spec.placeholders import fill
from reconciler.workspace.context import Context, without_our_secrets

_COMMITS_SEARCHED = 100
_CONFLICTS_NAMED = 50
_UNSET = (
    "merge_policy pr needs repository.remote, and a forge or repository.pr_command; set them, then cancel and retry"
)
_ADDRESS = re.compile(r"https?://[\w.:-]+/[\w./~-]+/(?:pulls?|merge_requests|pull-requests)/\d+", re.ASCII)


def publish(context: Context, job: Publish) -> Published:
    task, remote, earlier = job.task, terms_of(job.task).target.remote, job.task.pull_request
    if not remote:
        raise Refused(_UNSET)
    with open_repository(context, task) as repository:
        saved = commits.point_branch(repository, task, candidate_sha(change_of(task)))
        # The local branch gets another name if a person checks it out, and the pull request cannot follow that.
        branch = earlier.branch if earlier else saved.branch
        theirs = remote_head(repository, task, branch)
        if theirs is None and earlier and earlier.state == "open":
            return Published(saved=saved, branch=branch, found="gone")
        if theirs and theirs != included(repository, task):
            # An earlier run of this job may have been killed after its push.
            is_ours = repository.tree_of(theirs) == repository.tree_of(saved.commit)
            return Published(saved=saved, branch=branch, found="ours" if is_ours else "theirs", head=theirs)
        commit = on_top_of(repository, task, theirs, saved.commit) if theirs else saved.commit
        if commit == theirs:
            return Published(saved=saved, branch=branch, found="complete", head=theirs)
        repository.pin(task.id, "head", commit)
        repository.push(remote, f"{commit}:refs/heads/{branch}", lease=f"refs/heads/{branch}:{theirs or ''}")
    return Published(saved=saved, branch=branch, found="ours", head=commit)


def propose(context: Context, job: Propose) -> str | None:
    task, command = job.task, terms_of(job.task).pr_command
    if not command:
        raise Refused(_UNSET)
    # The branch has another name if somebody had taken the task's own.
    values = task.placeholder_values | {"task.branch": pull_request_of(task).branch}
    argv = [fill(word, values) for word in command]
    try:
        code = subprocess.call(
            argv,
            cwd=context.layout.repository_of(task),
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
    task, pull_request = job.task, pull_request_of(job.task)
    with open_repository(context, task) as repository:
        # The branch comes first. If it is gone because it was merged, the target then shows the merge.
        head = remote_head(repository, task, pull_request.branch)
        tip = commits.tip_for(repository, task)
        versions = [commit for commit in (head or job.last_head, pull_request.pushed) if commit]
        known = [commit for commit in dict.fromkeys(versions) if has_commit(repository, commit)]
        merged_as = next(filter(None, (_merged_as(repository, task, commit, tip) for commit in known)), None)
        if merged_as or job.is_merged:
            follow_remote(repository, terms_of(task).target.branch, tip)
        conflicts = joined(repository, head, tip)[1] if head and not merged_as else []
        if task.final:  # Its cleanup has been done, and would not come again for these refs.
            repository.unpin(task.id)
    named = tuple(map(one_line, conflicts[:_CONFLICTS_NAMED]))
    return Looked(head=head, tip=tip, merged_as=merged_as, conflicts=named)


def _merged_as(repository: Repository, task: TaskView, head: str, tip: str) -> str | None:
    """A forge may merge, rebase or squash, and may rewrite the message."""
    span = f"{head}..{tip}"
    if repository.is_ancestor(head, tip):
        # A branch that somebody has reset to the target holds nothing of ours.
        return head if repository.is_ancestor(pull_request_of(task).pushed, head) else None
    if named := commits.commits_with(repository, commits.TASK, task.id, span):
        return named[0] if pull_request_of(task).revised else named[-1]
    fork = repository.objects.text("merge-base", head, tip, ok=(0, 1))
    changed = repository.differences(fork, head) if fork else []
    options = ("--literal-pathspecs", "rev-list", f"--max-count={_COMMITS_SEARCHED}", "--reverse")
    touching = repository.objects.text(*options, span, "--", changed[0].path).split() if changed else []
    for commit in (*touching, *([tip] if touching else [])):
        if joined(repository, head, commit) == (repository.tree_of(commit), []):
            return commit
    return None
