"""The jobs of merge_policy pr."""

import subprocess

from msgspec.structs import replace

from reconciler.agents.environment import without_our_secrets
from reconciler.errors import Refused
from reconciler.files import read_tail
from reconciler.git import commits
from reconciler.git.landing import follow_remote
from reconciler.git.repository import Repository
from reconciler.guards.text import one_line
from reconciler.model.change_jobs import LookForMerge, Progress, Propose, Publish, patch_of
from reconciler.model.task import Task
from reconciler.spec.placeholders import fill
from reconciler.workspace.context import Context

_COMMITS_SEARCHED = 100
_UNSET = "merge_policy pr needs repository.remote and repository.pr_command in reconciler.yaml"


def publish(context: Context, job: Publish) -> Progress:
    task, patch, remote = job.task, patch_of(job.task), context.settings.repository.remote
    if not (remote and patch.candidate):
        raise Refused(_UNSET)
    with Repository(context.layout.repository) as repository:
        branch = commits.point_branch(repository, task, patch.candidate)
        ref = f"refs/heads/{branch}"
        theirs = repository.git.text("ls-remote", "--", remote, ref).partition("\t")[0]
        patch = replace(patch, work=patch.candidate, branch=branch)
        if theirs not in ("", patch.published, patch.candidate):
            return Progress(patch=patch, refusal=f"{branch} on {remote} holds somebody else's commits")
        repository.push(remote, f"{patch.candidate}:{ref}", lease=f"{ref}:{theirs}")
    return Progress(patch=replace(patch, published=patch.candidate))


def propose(context: Context, job: Propose) -> Progress:
    task, patch, command = job.task, patch_of(job.task), context.settings.repository.pr_command
    if not command:
        raise Refused(_UNSET)
    values = task.values | {"task.id": task.id, "task.branch": patch.branch or "", "run.id": task.run or ""}
    argv = [fill(word, values) for word in command]
    try:
        code = subprocess.call(
            argv,
            cwd=context.layout.repository,
            env=without_our_secrets(context),
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise Refused(f"pr_command could not be started: {error}") from None
    if code:
        raise Refused(f"pr_command exited {code}: {one_line(read_tail(context.layout.log(job.key), 300), 300)}")
    return Progress(patch=patch)


def look_for_merge(context: Context, job: LookForMerge) -> Progress:
    with Repository(context.layout.repository) as repository:
        tip = commits.tip_for(context, repository, job.task)
        if commit := _merged_as(repository, job.task, tip):
            follow_remote(repository, context.settings.repository.branch, tip)
    return Progress(patch=replace(patch_of(job.task), commit=commit))


def _merged_as(repository: Repository, task: Task, tip: str) -> str | None:
    """A forge may merge, rebase or squash, and may rewrite the message."""
    published = patch_of(task).published or ""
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
