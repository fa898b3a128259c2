"""What a front end looks up in the repository before it submits a decision. It is too slow to do under the lock."""

import re

from reconciler.controllers.people.stopped import named_task
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.git import commits
from reconciler.git.hand_edits import hand_edits
from reconciler.git.repository import Repository
from reconciler.guards.text import one_line
from reconciler.model.change import Change, ChangeState

_FETCHES_AS = "+resolve"  # No task can have this id.


def refuse_if_edited(reconciler: Reconciler, name: str) -> None:
    """An approval is for the snapshot, and a person who has edited the work would expect their edits to land."""
    world = reconciler.look()
    change = world.records.get(Change, name)
    if not (change and change.state is ChangeState.AWAITING_APPROVAL):
        return
    if edits := hand_edits(reconciler.context, world.view(change)):
        raise Refused(
            f"{name} was edited after its checks, {edits}, and an approval would land it without those edits. "
            f"`reconcile submit {name}` sends them through the checks. `reconcile approve {name} --without-edits` "
            "lands what was checked, and keeps them on a branch"
        )


def commit_on_target(reconciler: Reconciler, name: str, given: str) -> str:
    """The whole id of the commit that has resolved a task. Its dependants will build on it, so it must be there."""
    context, task = reconciler.context, named_task(reconciler.look(), name)
    if not re.fullmatch(r"\w[\w./~^@{}-]{0,200}", given):
        raise Refused(f"'{one_line(given, 80)}' is not the name of a commit")
    target = task.terms.target if task.terms else context.settings.repository
    with commits.open_repository(context, task) if task.terms else Repository(context.layout.repository) as repository:
        tip = repository.tip(target.branch, target.remote, _FETCHES_AS)
        repository.unpin(_FETCHES_AS)
        commit = repository.git.text("rev-parse", "--verify", "--quiet", f"{given}^{{commit}}", ok=(0, 1, 128))
        if not commit:
            raise Refused(f"{repository.path} has no commit {given}")
        if not repository.is_ancestor(commit, tip):
            raise Refused(f"{commit[:12]} is not on {target.branch}. Land it there first, or leave --commit out")
    return commit
