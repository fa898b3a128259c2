"""Whether tasks can be cloned from the repository, and land in it, and which of its git hooks they pass by."""

import re
import shlex
import shutil
from collections.abc import Iterator

from reconciler.cli.commit_hooks import Hook, hooks_outside
from reconciler.cli.doctor import Diagnosis
from reconciler.config.terms import target_of
from reconciler.errors import Refused
from reconciler.git.command import Git
from reconciler.git.repository import Repository
from reconciler.merge.handlers.commits import require_repository
from reconciler.store.context import Context
from reconciler.tasks.handlers.dependencies import text_on_target
from reconciler.tasks.model.effects import TextOnTarget

_OLDEST = (2, 38)  # It brought `merge-tree --write-tree`.


def check(context: Context) -> Iterator[Diagnosis]:
    settings = context.settings.repository
    version = Git.configured(context.layout.root).text("version") if shutil.which("git") else "git is not installed"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        yield Diagnosis("git", "error", version, "Install git {}.{} or newer".format(*_OLDEST))
        return
    yield Diagnosis("git", "ok", version)
    try:
        require_repository(context)
    except Refused as problem:
        if context.settings.repositories:
            raise
        yield Diagnosis("repository", "warning", "only work without allowed_resources can run", str(problem))
        return
    with Repository(context.layout.repository) as repository:
        target = f"{settings.branch} of {settings.remote}" if settings.remote else settings.branch
        yield Diagnosis("repository", "ok", f"changes land on {target} in {repository.top or repository.path}")
        if repository.git.holds("config", "--get-regexp", r"^remote\..*\.promisor$"):
            yield Diagnosis("repository", "error", "it is a partial clone", "Use a clone made without --filter")
        inside = repository.top and context.layout.state.is_relative_to(repository.top)
        if inside and not repository.git.holds("check-ignore", "--quiet", str(context.layout.ledger)):
            yield Diagnosis("repository", "warning", "git does not ignore state/", "Add /state/ to .gitignore")
    if settings.instructions:
        text_on_target(context, TextOnTarget(key="", target=target_of(context.settings), path=settings.instructions))
    yield from map(_about, hooks_outside(context.layout.repository, (*settings.required_verify, *settings.verify)))


def _about(hook: Hook) -> Diagnosis:
    """Only a hook that `verify` could run gets a warning, since no setting would clear any other."""
    if hook.command is None:
        return Diagnosis("hooks", "ok", hook.warning)
    opening = f"{hook.needs}. Then add" if hook.needs else "Add"
    return Diagnosis("hooks", "warning", hook.warning, f"{opening} `{shlex.join(hook.command)}` to repository.verify")
