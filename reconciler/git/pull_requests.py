"""The jobs of merge_policy pr."""

import subprocess

from reconciler.errors import Refused
from reconciler.files import read_tail
from reconciler.git import commits
from reconciler.git.commits import open_repository
from reconciler.git.landing import follow_remote
from reconciler.git.repository import Repository
from reconciler.guards.text import one_line
from reconciler.model.change import candidate_sha
from reconciler.model.change_jobs import LookForMerge, Propose, Publish, Published
from reconciler.model.task import TaskView, change_of, terms_of
from reconciler.spec.placeholders import fill
from reconciler.workspace.context import Context, without_our_secrets

_COMMITS_SEARCHED = 100
_UNSET = "merge_policy pr needs repository.remote and repository.pr_command; set them, then cancel and retry"


def publish(context: Context, job: Publish) -> Published:
    task, change, remote = job.task, change_of(job.task), terms_of(job.task).target.remote
    if not remote:
        raise Refused(_UNSET)
    with open_repository(context, task) as repository:
        saved = commits.point_branch(repository, task, candidate_sha(change))
        ref = f"refs/heads/{saved.branch}"
        theirs = repository.git.text("ls-remote", "--", remote, ref).partition("\t")[0]
        if ours := theirs in ("", change.published, saved.commit):
            repository.push(remote, f"{saved.commit}:{ref}", lease=f"{ref}:{theirs}")
    return Published(saved=saved, pushed=ours)


def propose(context: Context, job: Propose) -> None:
    task, saved, command = job.task, change_of(job.task).saved, terms_of(job.task).pr_command
    if not (command and saved):
        raise Refused(_UNSET)
    # The branch has another name if somebody had taken the task's own.
    values = task.placeholder_values | {"task.branch": saved.branch}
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
    if code:
        raise Refused(f"pr_command exited {code}: {one_line(read_tail(context.layout.log(job.key), 300), 300)}")


def look_for_merge(context: Context, job: LookForMerge) -> str | None:
    with open_repository(context, job.task) as repository:
        tip = commits.tip_for(repository, job.task)
        if commit := _merged_as(repository, job.task, tip):
            follow_remote(repository, terms_of(job.task).target.branch, tip)
    return commit


def _merged_as(repository: Repository, task: TaskView, tip: str) -> str | None:
    """A forge may merge, rebase or squash, and may rewrite the message."""
    published = change_of(task).published or ""
    span = f"{published}^..{tip}"
    if repository.is_ancestor(published, tip):
        return published
    if named := commits.commits_with(repository, commits.TASK, task.id, span):
        return named[-1]
    path = repository.differences(f"{published}^", published)[0].path
    options = ("--literal-pathspecs", "rev-list", f"--max-count={_COMMITS_SEARCHED}", "--reverse")
    for commit in repository.objects.text(*options, span, "--", path).split():
        if repository.merge(published, commit) == (repository.tree_of(commit), []):
            return commit
    return None
