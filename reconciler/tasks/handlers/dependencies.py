"""Reads from git what a task needs of its target: the work that it depends on, and the operator's instructions."""

import re

from reconciler.config.limits import PROMPT_BYTES_MAX
from reconciler.config.repositories import key_of
from reconciler.errors import Refused
from reconciler.git.command import Git, GitFailed
from reconciler.git.repository import SYMLINK
from reconciler.merge.handlers.commits import REVERTS, TASK, open_repository
from reconciler.store.context import Context
from reconciler.tasks.model.effects import Landings, LandingsOn, LocalBranchLacks, TextOnTarget

_REVERTS = f"^({REVERTS}:|This reverts commit) "


def landings_on(context: Context, query: LandingsOn) -> Landings:
    """The recent landings on a target.

    No remote is asked and no old history read, since this may run under the writer lock.
    """
    commits, reverts = dict[str, str](), dict[str, set[str]]()
    for entry in _messages(context, query):
        commit, _, message = entry.partition("\n")
        reverts[commit] = {found[1] for found in re.findall(f"(?m){_REVERTS}([0-9a-f]{{40,64}})", message)}
        for task in re.findall(rf"(?m)^{TASK}: (\S+)$", message):
            # A rebase leaves a revert naming a commit that is gone, so its task's id counts too.
            if reverts[commit] and (original := commits.get(task.removesuffix(".revert"))):
                reverts[commit].add(original)
            if commits.get(task) not in reverts[commit]:  # A failed health probe reverts under the task's own id.
                commits[task] = commit
    reverted: set[str] = set()
    for commit in reversed(reverts):
        if commit not in reverted:
            reverted |= reverts[commit]
    return Landings(commits=commits, reverted=frozenset(reverted))


def _messages(context: Context, query: LandingsOn) -> list[str]:
    """Each commit that is ours or a revert, with its message, oldest first."""
    target = query.target
    git = Git.configured(context.layout.resolve(target.repository))
    refs = [f"refs/heads/{target.branch}"]
    refs += [f"refs/remotes/{target.remote}/{target.branch}"] if target.remote else []
    chosen = (f"--max-age={query.since}", "--extended-regexp", f"--grep=^{TASK}: ", f"--grep={_REVERTS}")
    shown = ("-z", "--topo-order", "--reverse", "--no-show-signature", "--format=%H%n%B")
    try:
        return git.fields("log", "--ignore-missing", *chosen, *shown, *refs, "--")
    except (GitFailed, FileNotFoundError):  # Nothing can land in a repository that cannot be read.
        return []


def text_on_target(context: Context, query: TextOnTarget) -> str:
    """No remote is asked, since this runs under the writer lock."""
    target = query.target
    with open_repository(context, target) as repository:
        fetched = target.remote and repository.resolve(f"refs/remotes/{target.remote}/{target.branch}")
        tip = fetched or repository.local_tip(target.branch)
        mode, _, blob = (repository.objects.text("ls-tree", tip, "--", query.path).split() or ["", "", ""])[:3]
        content = repository.blob(blob) if mode.startswith("100") else b""
    what = f"{'.'.join(key_of(target.name))}.instructions names {query.path}, which"
    if mode == SYMLINK:  # Only the link would be a protected path.
        raise Refused(f"{what} is a link. Name the file that it leads to")
    if not mode.startswith("100"):
        raise Refused(f"{what} is no file on {target.branch}. Commit it there first")
    if len(content) > PROMPT_BYTES_MAX:
        raise Refused(f"{what} is past the limit of {PROMPT_BYTES_MAX // 1024} KiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refused(f"{what} is not saved as UTF-8") from None


def lacks(context: Context, query: LocalBranchLacks) -> bool:
    """Whether the local branch lacks a landing.

    This runs git under the writer lock, but seldom, and takes milliseconds.
    """
    git = Git.configured(context.layout.resolve(query.target.repository))
    ref = f"refs/heads/{query.target.branch}"
    return ref in git.text("for-each-ref", "--format=%(refname)", f"--no-contains={query.key}", ref).split("\n")
