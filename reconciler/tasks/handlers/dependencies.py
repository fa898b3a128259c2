"""Reads from git what a task needs of its target: the work that it depends on, and the operator's instructions."""

import contextlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from reconciler.config.limits import PROMPT_BYTES_MAX
from reconciler.config.repositories import key_of
from reconciler.errors import Refused
from reconciler.git.command import Git, GitFailed
from reconciler.git.repository import SYMLINK
from reconciler.merge.handlers.commits import REVERTS, TASK, open_repository
from reconciler.store.context import Context
from reconciler.tasks.model.effects import Landings, LandingsOn, LocalBranchLacks, TextOnTarget

_HISTORIES_KEPT = 32
_REVERTS = f"^({REVERTS}:|This reverts commit) "


class _Landing(NamedTuple):
    """A commit that is ours or a revert."""

    commit: str
    tasks: list[str]
    reverts: frozenset[str]


class _History(NamedTuple):
    tips: dict[str, str]
    """The commit of each ref that has been read."""
    landings: list[_Landing]
    """Oldest first."""


def landings_on(context: Context, query: LandingsOn) -> Landings:
    """The recent landings on a target.

    No remote is asked and no old history read, since this may run under the writer lock. It is asked for each
    dependant, so only what is new since the last time is read.
    """
    known: dict[str, _History] = context.memo.setdefault(landings_on, {})
    before = known.pop(query.key, None)
    if len(known) >= _HISTORIES_KEPT:
        del known[next(iter(known))]
    try:
        known[query.key] = _read_history(context, query, before)
    except (GitFailed, FileNotFoundError):  # Nothing can land in a repository that cannot be read.
        return Landings()
    commits, reverts = dict[str, str](), dict[str, frozenset[str]]()
    for commit, tasks, undone in known[query.key].landings:
        for task in tasks:
            # A rebase leaves a revert naming a commit that is gone, so its task's id counts too.
            if undone and (original := commits.get(task.removesuffix(".revert"))):
                undone |= {original}
            if commits.get(task) not in undone:  # A failed health probe reverts under the task's own id.
                commits[task] = commit
        if undone:
            reverts[commit] = undone
    reverted: set[str] = set()
    for commit in reversed(reverts):
        if commit not in reverted:
            reverted |= reverts[commit]
    return Landings(commits=commits, reverted=frozenset(reverted))


def _read_history(context: Context, query: LandingsOn, before: _History | None) -> _History:
    target = query.target
    git = Git.configured(context.layout.resolve(target.repository))
    refs = [f"refs/heads/{target.branch}"]
    refs += [f"refs/remotes/{target.remote}/{target.branch}"] if target.remote else []
    listed = git.text("for-each-ref", "--format=%(refname) %(objectname)", *refs).split("\n")
    tips = {ref: commit for ref, _, commit in (line.partition(" ") for line in listed) if ref in refs}
    if before and before.tips == tips:
        return before
    if before and before.tips.keys() == tips.keys():
        with contextlib.suppress(GitFailed):  # A commit that was a tip may have been pruned.
            new = _log(git, query.since, [f"{before.tips[ref]}...{commit}" for ref, commit in tips.items()])
            if not any(entry.startswith("<") for entry in new):  # Such a one is gone, as after a rebase.
                return _History(tips, [*before.landings, *map(_landing_in, new)])
    return _History(tips, list(map(_landing_in, _log(git, query.since, tips.values()))) if tips else [])


def _log(git: Git, since: int, revisions: Iterable[str]) -> list[str]:
    """Each entry is a sign for its side of an `OLD...NEW`, the commit, and the message."""
    chosen = (f"--max-age={since}", "--extended-regexp", f"--grep=^{TASK}: ", f"--grep={_REVERTS}")
    shown = ("-z", "--topo-order", "--reverse", "--no-show-signature", "--format=%m%H%n%B")
    return git.fields("log", *chosen, *shown, *revisions, "--")


def _landing_in(entry: str) -> _Landing:
    commit, _, message = entry[1:].partition("\n")
    reverts = frozenset(found[1] for found in re.findall(f"(?m){_REVERTS}([0-9a-f]{{40,64}})", message))
    return _Landing(commit, re.findall(rf"(?m)^{TASK}: (\S+)$", message), reverts)


def text_on_target(context: Context, query: TextOnTarget) -> str:
    """No remote is asked, since this runs under the writer lock."""
    target = query.target
    with open_repository(context, target) as repository:
        fetched = target.remote and repository.resolve(f"refs/remotes/{target.remote}/{target.branch}")
        tip = fetched or repository.local_tip(target.branch)
        mode, _, blob = (repository.objects.text("ls-tree", tip, "--", query.path).split() or ["", "", ""])[:3]
        content = repository.objects.run("cat-file", "blob", blob).stdout if mode.startswith("100") else b""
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
