"""Answers whether the operator's local branch has caught up with a landing on the remote."""

from reconciler.git.command import Git
from reconciler.model.local_branch import LocalBranchLacks
from reconciler.workspace.context import Context


def lacks(context: Context, query: LocalBranchLacks) -> bool:
    """Whether the local branch lacks a landing.

    This runs git under the writer lock, but seldom, and takes milliseconds.
    """
    git = Git.configured(context.layout.resolve(query.target.repository))
    ref = f"refs/heads/{query.target.branch}"
    return ref in git.text("for-each-ref", "--format=%(refname)", f"--no-contains={query.key}", ref).split("\n")
