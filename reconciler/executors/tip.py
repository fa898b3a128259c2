"""Runs the repository's own commands on a commit of the target, with no change on top."""

import signal
import sys
from collections.abc import Callable

from reconciler.agents.sandbox import why_withheld
from reconciler.executors.verification import probe
from reconciler.git.commits import open_repository
from reconciler.git.repository import Repository, private_ref
from reconciler.model.change import Batch, Blocker, OnBranch, candidate_sha
from reconciler.model.change_jobs import Checked, Probe, ProbedFirst, ProbeFirst, Verify
from reconciler.model.evidence import Comparison, Diffstat, failure_among
from reconciler.model.task import TaskView, change_of, terms_of
from reconciler.model.tip import CheckTip, TipChecked
from reconciler.spec.values import replace
from reconciler.workspace.context import Context


def _standing_for(repository: Repository, task: TaskView, commit: str) -> TaskView:
    """The task as if its change were that commit, so that it is checked just as a change is, and in the same place."""
    change = replace(
        change_of(task),
        target_sha=commit,
        merge_sha=commit,
        batch=Batch(base=commit, commits=()),
        comparison=Comparison(tree=repository.tree_of(commit), diffstat=Diffstat()),
        delivered=OnBranch(branch=terms_of(task).target.branch, commit=commit),
    )
    return replace(task, change=change, spec=replace(task.spec, verify=None, prove=False))


def check_tip(context: Context, job: CheckTip, verify: Callable[[Context, Verify], Checked]) -> TipChecked:
    # No task's ending removes this job's checkout, so the job must unwind and remove it.
    signal.signal(signal.SIGTERM, lambda _signal, _frame: sys.exit(1))
    name, terms = job.key.partition("@")[0], terms_of(job.task)
    with open_repository(context, job.task) as repository:
        commit = job.commit or repository.tip(terms.target.branch, terms.target.remote, name)
        if terms.target.remote and not job.commit:
            repository.git.run("update-ref", "-d", private_ref(name, "tip"))
        if commit == job.unless:
            return TipChecked(commit=commit)
        task = _standing_for(repository, job.task, commit)
    if job.stage == "health_probe":
        return TipChecked(commit=commit, found=probe(context, Probe(key=job.key, task=task)))
    if job.stage == "setup":
        task = replace(task, terms=replace(terms, verify=(), required_verify=()))
    return TipChecked(commit=commit, found=verify(context, Verify(key=job.key, task=task)))


def probe_first(context: Context, job: ProbeFirst) -> ProbedFirst:
    if problem := why_withheld(context, job.task, job.task.last_attempt.settings.sandbox):
        return ProbedFirst(blocker=Blocker(text=f"its health probe waits: {problem}"))
    commit = candidate_sha(change_of(job.task))

    def probed(commit: str) -> Checked:
        with open_repository(context, job.task) as repository:
            task = _standing_for(repository, job.task, commit)
        return probe(context, Probe(key=job.key, task=task))

    failed = failure_among(probed(change_of(job.task).target_sha or f"{commit}^").checks)
    return ProbedFirst(target_failure=failed, mended=bool(failed) and not failure_among(probed(commit).checks))
