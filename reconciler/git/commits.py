"""A task's work as a commit: its message and trailers, and the branch that keeps it."""

from itertools import count

from msgspec.structs import replace

from reconciler.errors import Refused
from reconciler.git.clone import Clone
from reconciler.git.repository import Repository
from reconciler.guards.secrets import redact
from reconciler.guards.text import one_line, printable
from reconciler.model.change import Patch, branch_of, scope_hash
from reconciler.model.change_jobs import patch_of, scope_of
from reconciler.model.task import Task
from reconciler.workspace.context import Context

TASK, SCOPE, APPROVER, REVERTS = "Reconcile-Task", "Reconcile-Scope", "Reconcile-Approver", "Reconcile-Reverts"


def require_repository(context: Context) -> None:
    """Raises Refused, without using the network, if no clone could be made."""
    settings = context.settings.repository
    with Repository(context.layout.repository) as repository:
        if settings.remote is None:
            repository.local_tip(settings.branch)
        elif not {"/", ":"} & set(settings.remote) and settings.remote not in repository.git.text("remote").split():
            raise Refused(f"{repository.path} has no remote {settings.remote}; add it, or change repository.remote")


def clone_of(context: Context, repository: Repository, task: Task) -> Clone:
    return Clone(repository, context.layout.clones / task.id)


def tip_for(context: Context, repository: Repository, task: Task) -> str:
    return repository.tip(context.settings.repository.branch, context.settings.repository.remote, task.id)


def approver_of(task: Task, patch: Patch) -> str:
    if patch.approver and patch.approved == patch.tree:
        return patch.approver
    return "nobody" if patch.asks or patch.violations else f"policy:{scope_of(task).merge_policy}"


def message(subject: str, body: str, trailers: dict[str, str]) -> str:
    # The body is an agent's, and none of its lines may pass for a trailer or end the message.
    lines = printable(redact(body)).split("\n")
    quoted = "\n".join(
        f"> {line}" if line.lower().lstrip().startswith(("reconcile-", "---")) else line for line in lines
    )
    ending = "\n".join(f"{key}: {one_line(value, 300)}" for key, value in trailers.items())
    return "\n\n".join(filter(None, (one_line(redact(subject), 100), quoted.strip(), ending))) + "\n"


def commit_for(repository: Repository, task: Task, patch: Patch, tree: str, parent: str, at: float) -> str:
    trailers = {TASK: task.id, SCOPE: scope_hash(task.spec.scope), APPROVER: approver_of(task, patch)}
    subject = task.title or f"Apply {task.id}"
    text = message(subject, task.report.summary if task.report else "", trailers)
    return repository.commit(tree, parent, text, at, author=f"{task.team} (agent)")


def keep(repository: Repository, task: Task, patch: Patch, tree: str, base: str) -> Patch:
    """Put a snapshot on the task's branch. Doing it again gives the same commit."""
    work = commit_for(repository, task, patch, tree, base, task.attempts[-1].started_at)
    repository.pin(task.id, "work", work)
    return replace(patch, work=work, branch=point_branch(repository, task, work))


def as_kept(repository: Repository, task: Task, patch: Patch) -> Patch:
    """The patch with what `keep` has put on the branch, for a job that was killed before it could say so."""
    name = branch_of(task.id)
    found = repository.resolve(f"refs/heads/{name}")
    if found and patch.base and commits_with(repository, TASK, task.id, f"{patch.base}..{found}") == [found]:
        return replace(patch, work=found, branch=name)
    return patch


def point_branch(repository: Repository, task: Task, commit: str) -> str:
    """A branch that somebody else has made, moved or checked out is left alone, and the next free name is taken."""
    for number in count(1):
        name = branch_of(task.id if number == 1 else f"{task.id}+{number}")
        found = repository.resolve(f"refs/heads/{name}")
        if found == commit:
            return name
        if found is None or _is_ours(repository, task, name, found):
            repository.change_own_refs({f"refs/heads/{name}": commit}, found or "")
            return name
    raise AssertionError("the numbers never end")


def drop_branch(repository: Repository, task: Task) -> None:
    name = branch_of(task.id)
    if (found := repository.resolve(f"refs/heads/{name}")) and _is_ours(repository, task, name, found):
        repository.change_own_refs({f"refs/heads/{name}": None}, found)


def _is_ours(repository: Repository, task: Task, name: str, commit: str) -> bool:
    return commit == patch_of(task).work and not repository.checkouts_of(name)


def commits_with(repository: Repository, key: str, value: str, span: str) -> list[str]:
    """The commits whose message has this trailer's line, newest first."""
    exact = "".join(f"[{character}]" if character == "." else character for character in value)
    return repository.objects.text("rev-list", f"--grep=^{key}: {exact}$", span).split()
