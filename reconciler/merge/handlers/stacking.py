"""The job that merges changes onto the target's tip, or onto the top of its stack."""

from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.git.repository import Repository, private_ref
from reconciler.merge.handlers.commits import ground_for, open_repository, tip_for
from reconciler.merge.handlers.snapshot import candidate_on
from reconciler.merge.model.jobs import Integrate, Integrated
from reconciler.merge.model.work import Work
from reconciler.store.context import Context


def integrate(context: Context, job: Integrate) -> Integrated:
    with open_repository(context, job.work.terms.target) as repository:
        found = candidate_on(context, repository, job.work, job.onto or ground_for(repository, job.work))
        if job.onto and not _is_new(found):
            # A change ahead may never land, so only what also holds on the tip counts against this one.
            on_tip = candidate_on(context, repository, job.work, tip_for(repository, job.work))
            return Integrated(target_sha=job.onto, clashes=True) if _is_new(on_tip) else on_tip
        if not found.merge_sha or found.holds_candidate:
            return found
        behind = _stack_on(context, repository, found.merge_sha, job.behind)
        commits = [found.merge_sha, *(each.merge_sha for each in behind.values())]
        tasks = (job.work, *job.behind.values())
        repository.change_own_refs({private_ref(t.id, "candidate"): c for t, c in zip(tasks, commits, strict=False)})
        return replace(found, behind=behind)


def _is_new(found: Integrated) -> bool:
    """Whether it made a commit that has yet to land."""
    return found.merge_sha is not None and not found.holds_candidate


def _stack_on(context: Context, repository: Repository, top: str, waiting: dict[str, Work]) -> dict[str, Integrated]:
    """As far as all goes well. The first that has any trouble meets it again in a job of its own."""
    stacked: dict[str, Integrated] = {}
    for key, work in waiting.items():
        try:
            found = candidate_on(context, repository, work, top)
        except Refused:
            break
        if not found.merge_sha or found.holds_candidate:
            break
        stacked[key], top = found, found.merge_sha
    return stacked
