"""The job of `doctor --trial`: the checks on the bare target, with the tests that were skipped."""

from reconciler import durable
from reconciler.checks.handlers.checker import Checker
from reconciler.checks.model.jobs import CheckSpec, SkippedTest, Trial, Tried
from reconciler.merge.handlers.commits import open_repository
from reconciler.store.clone_folder import place_clones
from reconciler.store.context import Context


def run_trial(context: Context, job: Trial) -> Tried:
    durable.create(context.layout.state / ".gitignore", b"*\n")
    target, name = job.environment.target, job.environment.sandbox.task
    with open_repository(context, target) as repository:
        place_clones(context.layout, repository.top)
        commit = job.commit or repository.tip(target.branch, target.remote, name)
        if target.remote and not job.commit:
            repository.unpin(name)
        check = CheckSpec(
            environment=job.environment,
            tests=job.tests,
            commit=commit,
            stage="verify",
            commands=job.commands,
            afresh=True,
        )
        run = Checker(context, repository, check, context.layout.clones / job.key, job.key).run()
    skipped = {
        key: SkippedTest(title=str(test), name=test.name, file=test.file)
        for key, test in (run.results or {}).items()
        if test.status == "skipped"
    }
    unreadable = next(filter(None, run.unreported.values()), "")
    return Tried(commit=commit, checks=run.found.checks, skipped=skipped, report_problem=unreadable)
