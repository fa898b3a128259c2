"""A task's work as a commit: its message and trailers, and the branch that keeps it."""

from collections.abc import Iterable, Sequence
from itertools import count

from reconciler.config.compiled import TaskSpec, scope_hash
from reconciler.config.terms import Target, present_terms
from reconciler.errors import Refused
from reconciler.git.clone import Clone
from reconciler.git.package_paths import require_paths_from_top
from reconciler.git.repository import Repository, private_ref
from reconciler.git.signing import signed_if_wanted
from reconciler.merge.handlers.messages import message_of
from reconciler.merge.model.change import OnBranch, branch_of
from reconciler.merge.model.work import Work
from reconciler.store.clone_folder import take_over
from reconciler.store.context import Context
from reconciler.tasks.model.effects import dispatch_id

TASK, SCOPE, APPROVER, REVERTS = "Reconcile-Task", "Reconcile-Scope", "Reconcile-Approver", "Reconcile-Reverts"
DISPATCH = "Reconcile-Dispatch"


def require_repository(context: Context, specs: Iterable[TaskSpec] = ()) -> None:
    """Raises Refused, without using the network, if no clone could be made, or one of these would misread it."""
    settings = context.settings.repository
    with Repository(context.layout.repository) as repository:
        for spec in specs:
            if spec.scope:
                require_paths_from_top(repository, spec.scope, spec.verify, present_terms(context.settings))
        if settings.remote is None:
            repository.local_tip(settings.branch)
        elif not {"/", ":"} & set(settings.remote) and settings.remote not in repository.git.text("remote").split():
            raise Refused(f"{repository.path} has no remote {settings.remote}; add it, or change repository.remote")


def require_repositories(context: Context, specs: Sequence[TaskSpec]) -> None:
    """The same for each repository that this work names. The tasks of a further one that is missing wait for it."""
    for name in dict.fromkeys(spec.repository for spec in specs if spec.scope):
        own = context.about(name)
        if not name or own.layout.repository.is_dir():
            require_repository(own, [spec for spec in specs if spec.repository == name])


def open_repository(context: Context, target: Target) -> Repository:
    return Repository(context.layout.resolve(target.repository))


def clone_of(context: Context, repository: Repository, work: Work) -> Clone:
    take_over(context.layout)
    return Clone(repository, context.layout.clones / work.id)


def tip_for(repository: Repository, work: Work) -> str:
    target = work.terms.target
    return repository.tip(target.branch, target.remote, work.id)


def ground_for(repository: Repository, work: Work) -> str:
    """The commit that the work is made and checked on: the tip, with its footing merged in if it has one."""
    tip, footing = tip_for(repository, work), work.change.footing
    if footing is None:
        return tip
    if repository.is_ancestor(tip, footing.commit):
        return footing.commit
    merged = repository.objects.run("merge-tree", "--write-tree", "--no-messages", tip, footing.commit, ok=(0, 1, 128))
    if merged.returncode:
        return footing.commit  # That change will meet the conflict itself, and be revised.
    return repository.commit(merged.stdout.decode().strip(), tip, f"The change of {footing.task}, not yet landed\n", 0)


def commit_for(
    repository: Repository, work: Work, tree: str, parent: str, approver: str, at: float, *, may_land: bool = True
) -> str:
    """One that may land is signed, if the operator signs. Raises NotSigned."""
    trailers = {TASK: work.id, SCOPE: scope_hash(work.scope), APPROVER: approver}
    if (dispatched_at := work.change.dispatched_at) is not None:
        trailers[DISPATCH] = dispatch_id(work.id, dispatched_at)
    if work.reverts:
        trailers[REVERTS] = work.reverts
    text = message_of(work, trailers)

    def make(signed: bool) -> str:
        return repository.commit(tree, parent, text, at, author=work.text.author, signed=signed)

    return signed_if_wanted(repository, work.id, make) if may_land else make(False)


def save(
    repository: Repository, work: Work, tree: str, base: str, approver: str = "nobody", *, may_land: bool = False
) -> OnBranch:
    """Put a snapshot on the task's branch. Doing it again gives the same commit."""
    commit = commit_for(repository, work, tree, base, approver, work.began_at, may_land=may_land)
    return point_branch(repository, work, commit, pinned=True)


def found_saved(repository: Repository, work: Work) -> OnBranch | None:
    """What `save` has put on the branch, for a job that was killed before it could say so."""
    name, base = branch_of(work.id), work.change.base
    found = repository.resolve(f"refs/heads/{name}")
    if found and base and commits_with(repository, TASK, work.id, f"{base}..{found}") == [found]:
        return OnBranch(branch=name, commit=found)
    return None


def point_branch(repository: Repository, work: Work, commit: str, *, pinned: bool = False) -> OnBranch:
    """A branch that somebody else has made, moved or checked out is left alone, and the next free name is taken.

    A `pinned` commit is kept even if they delete the branch.
    """
    pin = {private_ref(work.id, "work"): commit} if pinned else {}
    for number in count(1):
        name = branch_of(work.id if number == 1 else f"{work.id}+{number}")
        found = repository.resolve(ref := f"refs/heads/{name}")
        if found == commit:
            if pin:
                repository.change_own_refs(pin)
            return OnBranch(branch=name, commit=commit)
        if found is None or _is_ours(repository, work, name, found):
            repository.change_own_refs(pin | {ref: commit}, {ref: found or ""})
            return OnBranch(branch=name, commit=commit)
    raise AssertionError("the numbers never end")


def drop_branch(repository: Repository, work: Work) -> None:
    name = branch_of(work.id)
    if (found := repository.resolve(ref := f"refs/heads/{name}")) and _is_ours(repository, work, name, found):
        repository.change_own_refs({ref: None}, {ref: found})


def _is_ours(repository: Repository, work: Work, name: str, commit: str) -> bool:
    saved = work.change.saved
    return saved is not None and commit == saved.commit and not repository.checkouts_of(name)


def commits_with(repository: Repository, key: str, value: str, span: str, *, first_parent: bool = False) -> list[str]:
    """The commits whose message has this trailer's line, newest first."""
    exact = "".join(f"[{character}]" if character == "." else character for character in value)
    return repository.objects.text(
        "rev-list", *["--first-parent"] * first_parent, f"--grep=^{key}: {exact}$", span
    ).split()
