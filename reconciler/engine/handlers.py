"""The table of handlers: which function answers each query, effect and job.

The rows stand in groups, and a group's modules are imported when one of its operations first comes up. So an idle tick
loads no git, agent or HTTP code. `handled_by` makes the type checker match each handler to its operation.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, TypeVar

from reconciler.checks.model import jobs as check_jobs
from reconciler.checks.model.baseline import BaselineChecked, CheckBaseline
from reconciler.core import effects, workspace
from reconciler.core.effects import Handler, Job, Operation
from reconciler.integrations.cokacdir import model as cokacdir
from reconciler.integrations.forge import model as forge
from reconciler.integrations.legacy_files import model as legacy_files
from reconciler.integrations.temporal import model as temporal
from reconciler.merge.model import jobs as change_jobs
from reconciler.people.model import input_request, messaging, promise
from reconciler.pipelines.model import plan, run, trigger
from reconciler.store.context import Context
from reconciler.tasks.model import effects as task_effects
from reconciler.tasks.model import preparation
from reconciler.tasks.model.effects import LandingsOn, LastCloseout, LocalBranchLacks, RemainsOf, TextOnTarget

T = TypeVar("T")
Rows = list[tuple[type, Handler]]


def _workspace_files() -> Rows:
    from reconciler.integrations.external import incoming
    from reconciler.integrations.legacy_files import results, timer_file
    from reconciler.people.handlers import approvers
    from reconciler.pipelines.handlers import events
    from reconciler.store import disk, jobs, lookups
    from reconciler.tasks.handlers import adoption, capabilities, closeout

    return [
        effects.ResultOf.handled_by(jobs.result_of),
        effects.EndJob.handled_by(jobs.end_job),
        effects.Archived.handled_by(lookups.archived),
        effects.IdInUse.handled_by(lookups.id_in_use),
        RemainsOf.handled_by(lookups.remains_of),
        workspace.LowDisk.handled_by(disk.low_disk),
        LastCloseout.handled_by(adoption.last_closeout),
        workspace.AtWork.handled_by(lookups.at_work),
        task_effects.TeamLocked.handled_by(lookups.team_locked),
        task_effects.FolderMissing.handled_by(lookups.folder_missing),
        task_effects.LogDeath.handled_by(closeout.log_death),
        task_effects.CloseOut.handled_by(partial(closeout.close_out, clear_claims=incoming.clear_for_closeout)),
        task_effects.Uncopied.handled_by(capabilities.uncopied),
        task_effects.CopyScope.handled_by(capabilities.copy_scope),
        change_jobs.InTrash.handled_by(lookups.in_trash),
        change_jobs.BlockerChanged.handled_by(lookups.blocker_changed),
        input_request.ApprovalFile.handled_by(approvers.approval_file),
        run.Quarantine.handled_by(closeout.quarantine),
        trigger.NewMarkers.handled_by(events.new_markers),
        trigger.SavedAt.handled_by(events.saved_at),
        task_effects.ClaimOn.handled_by(incoming.claim_on),
        task_effects.LooseClaims.handled_by(incoming.loose_claims),
        task_effects.LateClaims.handled_by(incoming.late_claims),
        task_effects.TakeClaims.handled_by(incoming.take),
        legacy_files.NewResults.handled_by(results.new_results),
        legacy_files.OpenResult.handled_by(results.open_result),
        trigger.TeamOfOutsideTask.handled_by(timer_file.team_of),
        legacy_files.ReadTimers.handled_by(timer_file.read_timers),
    ]


def _notification_files() -> Rows:
    from reconciler.people.handlers import credentials, markers, pending_actions

    return [
        messaging.SetUp.handled_by(credentials.ask_setup),
        messaging.Notified.handled_by(markers.ask_notified),
        messaging.MarkNotified.handled_by(markers.mark_notified),
        promise.ForeignView.handled_by(pending_actions.foreign_view),
        promise.WriteView.handled_by(pending_actions.write_view),
    ]


def _attempts() -> Rows:
    from reconciler.checks.handlers import review, timing
    from reconciler.engine import executors
    from reconciler.tasks.handlers import activity

    return [
        task_effects.StatusOf.handled_by(executors.observe),
        task_effects.Drive.handled_by(executors.drive),
        task_effects.FilesChanged.handled_by(activity.files_changed),
        check_jobs.CommandTimes.handled_by(timing.command_times),
        change_jobs.ReviewVerdictOf.handled_by(review.review_verdict_of),
    ]


def _git_queries() -> Rows:
    from reconciler.tasks.handlers import dependencies

    return [
        LocalBranchLacks.handled_by(dependencies.lacks),
        LandingsOn.handled_by(dependencies.landings_on),
        TextOnTarget.handled_by(dependencies.text_on_target),
    ]


def _repository_jobs() -> Rows:
    from reconciler.checks.handlers import exam, trial, verification
    from reconciler.checks.handlers.setup import copies
    from reconciler.merge.handlers import cleanup, landing, pull_requests, snapshot, stacking
    from reconciler.tasks.handlers import gather, prepare

    def verify(context: Context, job: check_jobs.Verify) -> check_jobs.Checked:
        if not context.settings.temporal.verify_queue:
            return verification.verify(context, job)
        from reconciler.integrations.temporal.verification import verify_on_worker

        return verify_on_worker(context, job)

    def check_baseline(context: Context, job: CheckBaseline) -> BaselineChecked:
        return verification.check_baseline(context, job, verify)

    return [
        preparation.Prepare.handled_by(prepare.prepare),
        preparation.Gather.handled_by(gather.gather),
        change_jobs.Snapshot.handled_by(snapshot.snapshot),
        change_jobs.Integrate.handled_by(stacking.integrate),
        check_jobs.Verify.handled_by(verify),
        check_jobs.CheckExam.handled_by(exam.check_exam),
        check_jobs.Probe.handled_by(verification.probe),
        check_jobs.Trial.handled_by(trial.run_trial),
        check_jobs.ProbeFirst.handled_by(verification.probe_first),
        CheckBaseline.handled_by(check_baseline),
        change_jobs.Land.handled_by(landing.land),
        change_jobs.Revert.handled_by(landing.revert),
        change_jobs.Publish.handled_by(pull_requests.publish),
        change_jobs.Propose.handled_by(pull_requests.propose),
        change_jobs.LookForMerge.handled_by(pull_requests.look_for_merge),
        change_jobs.Trim.handled_by(cleanup.trim),
        change_jobs.Shelve.handled_by(cleanup.shelve),
        check_jobs.DropSetupCopies.handled_by(copies.drop_all),
        change_jobs.EmptyTrash.handled_by(cleanup.empty_trash),
    ]


def _planning_job() -> Rows:
    from reconciler.pipelines.handlers import plans

    return [plan.CheckPlan.handled_by(plans.check)]


def _messaging_jobs() -> Rows:
    from reconciler.people.handlers import new_tickets, recap, sending
    from reconciler.people.telegram import polling

    return [
        messaging.Send.handled_by(sending.send),
        messaging.Poll.handled_by(polling.poll),
        messaging.LongPoll.handled_by(polling.poll),
        messaging.AwaitedPoll.handled_by(polling.poll),
        messaging.ReadTicket.handled_by(new_tickets.read_typed_ticket),
        messaging.MakeRecap.handled_by(recap.make_recap),
    ]


def _pruning_job() -> Rows:
    from reconciler.store import gc

    def prune(context: Context, job: workspace.Prune) -> workspace.Pruned:
        return gc.prune(context.store, job)

    return [workspace.Prune.handled_by(prune)]


def _cokacdir_jobs() -> Rows:
    from reconciler.integrations.cokacdir import calls

    return [
        cokacdir.Register.handled_by(calls.register),
        cokacdir.AskHistory.handled_by(calls.ask_history),
        cokacdir.Withdraw.handled_by(calls.withdraw),
        cokacdir.Wake.handled_by(calls.wake),
    ]


def _forge_job() -> Rows:
    from reconciler.integrations.forge.sync import sync

    return [forge.Sync.handled_by(sync)]


def _temporal_jobs() -> Rows:
    from reconciler.integrations.temporal import checkouts

    def relay(context: Context, job: temporal.TemporalRelay) -> None:
        from reconciler.integrations.temporal.relay import relay  # A worker's jobs need no Temporal library.

        relay(context, job)

    return [
        temporal.TemporalRelay.handled_by(relay),
        temporal.Fetch.handled_by(checkouts.fetch),
        temporal.Push.handled_by(checkouts.push),
        temporal.VerifyCheckout.handled_by(checkouts.verify),
    ]


_QUICK_GROUPS = (_workspace_files, _notification_files, _attempts, _git_queries)
"""Queries and quick effects, most often needed first. They are loaded in turn until the operation is found."""
_JOB_GROUPS = {
    preparation.__name__: _repository_jobs,
    change_jobs.__name__: _repository_jobs,
    check_jobs.__name__: _repository_jobs,
    CheckBaseline.__module__: _repository_jobs,
    plan.__name__: _planning_job,
    messaging.__name__: _messaging_jobs,
    workspace.__name__: _pruning_job,
    cokacdir.__name__: _cokacdir_jobs,
    forge.__name__: _forge_job,
    temporal.__name__: _temporal_jobs,
}
"""By the module that defines the job."""


@cache
def handler_of(kind: type) -> Handler:
    is_job = issubclass(kind, Job)
    for group in (_JOB_GROUPS[kind.__module__],) if is_job else _QUICK_GROUPS:
        if handler := dict(group()).get(kind):
            return handler
    raise LookupError(f"{kind.__name__} has no handler")


def handle(context: Context, operation: Operation[T]) -> T:
    return handler_of(type(operation))(context, operation)


def kinds_of(base: type[Any]) -> Iterator[type[Any]]:
    for kind in base.__subclasses__():
        yield kind
        yield from kinds_of(kind)


def job_named(name: str) -> type[Job[Any]]:
    return next(kind for kind in kinds_of(Job) if kind.__name__ == name)
