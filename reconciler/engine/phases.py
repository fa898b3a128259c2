"""The order in which the controllers run, and why.

Each controller sees the work of those before it. Mostly the order only decides how many passes something takes, and
each pass that changes something costs a sync. So work flows down this list: what frees something comes before what
could use it, and one pass carries an ended attempt as far as the start of the step that depends on it. Where a
controller relies on another having run, a comment below says so.
"""

from typing import Any

from reconciler.checks.controllers import blame, examiner, review, verdicts
from reconciler.core import jobs, problems
from reconciler.core.controller import Controller
from reconciler.integrations.cokacdir import bookings, relays
from reconciler.integrations.forge import issues as forge_issues
from reconciler.integrations.forge import link as forge
from reconciler.integrations.legacy_files import pickups, timers
from reconciler.merge.controllers import (
    cleanup,
    integration,
    landing,
    publishing,
    pull_requests,
    queue,
    route,
    snapshots,
)
from reconciler.people.controllers import followups, input_requests
from reconciler.people.controllers.notifications import chat, delivery, digests, drafts, reminders
from reconciler.people.controllers.stepping_in import handover, questions, reverts
from reconciler.pipelines.controllers import children, gates, plans, runs, sources, steps, triggers
from reconciler.tasks.controllers import (
    admission,
    adoption,
    archiving,
    attempts,
    budgets,
    claims,
    clock,
    dependants,
    holds,
    retention,
    stopping,
)
from reconciler.tasks.controllers.closeout import announce, closeout_controller
from reconciler.tasks.model.task import Task

_TASK_CLOSEOUT = closeout_controller(
    Task,
    adoption.unless_adopted(relays.build_relay),
    followups.record_reported,
    adoption.unless_adopted(triggers.fire_own_marker),
    adoption.unless_adopted(announce),
    steps.take_result,
    reverts.note_reverted,
    forge_issues.follow_reverted,
    dependants.follow_upstream,
)

CONTROLLERS: tuple[Controller[Any], ...] = (
    # Ground truth first. A jump of the clock must be known before any deadline is judged by it.
    *clock.CONTROLLERS,
    *holds.CONTROLLERS,
    *jobs.CONTROLLERS,
    *sources.CONTROLLERS,
    *budgets.CONTROLLERS,
    # A task that has ended unknown to the ledger must not be taken for one that has died.
    *adoption.CONTROLLERS,
    # Attempts end before anything starts, so that their slots and tokens are free in this same pass.
    *attempts.RUNNING,
    *stopping.CONTROLLERS,
    *questions.CONTROLLERS,
    *handover.CONTROLLERS,
    *plans.CONTROLLERS,
    *examiner.CONTROLLERS,
    # Changes take their jobs' results in the order of their way to the branch.
    *snapshots.CONTROLLERS,
    *integration.CONTROLLERS,
    *verdicts.CONTROLLERS,
    *landing.CONTROLLERS,
    *blame.RESULTS,
    *review.CONTROLLERS,
    *route.CONTROLLERS,
    *publishing.CONTROLLERS,
    *forge.NEWS,
    *pull_requests.CONTROLLERS,
    *queue.WAITING,
    *blame.WATCHING,
    # Tasks close out before their steps, promises and triggers are looked at.
    *cleanup.CONTROLLERS,
    _TASK_CLOSEOUT,
    # What other programs have done counts before admission, since it can keep a team busy.
    *timers.CONTROLLERS,
    *claims.CONTROLLERS,
    *bookings.CONTROLLERS,
    *pickups.CONTROLLERS,
    *relays.CONTROLLERS,
    # New work, from the outside in: what starts a run or task, then runs, gates and steps.
    *followups.CONTROLLERS,
    *triggers.CONTROLLERS,
    *admission.RUNS,
    *gates.CONTROLLERS,
    *children.CONTROLLERS,
    *steps.CONTROLLERS,
    *runs.CONTROLLERS,
    # Slots and turns are handed out once everything that wants one has asked.
    *admission.TASKS,
    *route.FOOTINGS,
    *reverts.CONTROLLERS,  # Just before the queue is served, so that no change gets past it to the target.
    *queue.SERVING,
    *attempts.STARTING,
    # People are told last, so that a notice goes out with the pass that raised it. A decision from the chat comes
    # before the requests are followed, or a reminder could be sent for what has just been answered.
    *problems.CONTROLLERS,
    *chat.CONTROLLERS,
    *input_requests.CONTROLLERS,
    *reminders.CONTROLLERS,
    *digests.CONTROLLERS,
    *drafts.CONTROLLERS,
    *delivery.CONTROLLERS,
    *forge.ERRANDS,
    # Nothing is archived until every controller has had its look at it.
    *archiving.CONTROLLERS,
    *retention.CONTROLLERS,
)
