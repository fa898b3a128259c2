"""Runs the repository's own commands on a commit of the target, with no change on top."""

import signal
import sys
from collections.abc import Callable

from reconciler.agents.sandbox import why_withheld
from reconciler.executors.verification import probe
from reconciler.git.commits import open_repository
from reconciler.git.repository import private_ref
from reconciler.model.baseline import BaselineChecked, CheckBaseline
from reconciler.model.change import Blocker
from reconciler.model.check_jobs import Checked, CheckSpec, Probe, ProbedFirst, ProbeFirst, Verify
from reconciler.model.evidence import CheckRun, failure_among
from reconciler.spec.values import replace
from reconciler.workspace.context import Context


def check_baseline(
    context: Context, job: CheckBaseline, verify: Callable[[Context, Verify], Checked]
) -> BaselineChecked:
    # No task's ending removes this job's checkout, so the job must unwind and remove it.
    signal.signal(signal.SIGTERM, lambda _signal, _frame: sys.exit(1))
    name, target = job.key.partition("@")[0], job.environment.target
    with open_repository(context, target) as repository:
        commit = job.commit or repository.tip(target.branch, target.remote, name)
        if target.remote and not job.commit:
            repository.git.run("update-ref", "-d", private_ref(name, "tip"))
        if commit == job.skip_commit:
            return BaselineChecked(commit=commit)
    check = CheckSpec(
        environment=job.environment,
        commit=commit,
        stage=job.stage,
        commands=job.commands,
        flaky_retries=job.flaky_retries,
    )
    if job.stage == "health_probe":
        return BaselineChecked(commit=commit, found=probe(context, Probe(key=job.key, check=check)))
    check = replace(check, stage="verify", afresh=True)
    return BaselineChecked(commit=commit, found=verify(context, Verify(key=job.key, check=check)))


def probe_first(context: Context, job: ProbeFirst) -> ProbedFirst:
    whose = job.check.environment.sandbox
    if problem := why_withheld(context, whose, whose.settings.sandbox):
        return ProbedFirst(blocker=Blocker(text=f"its health probe waits: {problem}"))

    def failure_at(commit: str) -> CheckRun | None:
        check = replace(job.check, commit=commit, target=None, tree=None)
        return failure_among(probe(context, Probe(key=job.key, check=check)).checks)

    failed = failure_at(job.parent)
    return ProbedFirst(target_failure=failed, mended=bool(failed) and not failure_at(job.check.commit))
