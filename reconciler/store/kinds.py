"""Every kind of record that the ledger can hold."""

from reconciler.checks.model.baseline import BaselineCheck
from reconciler.core.effects import AbandonedJob
from reconciler.core.notices import Notice
from reconciler.core.record import Record
from reconciler.core.workspace import Problem, Sweep, Workspace
from reconciler.integrations.cokacdir.model import Booking, Relay
from reconciler.integrations.forge.model import ForgeIssue, ForgeLink
from reconciler.integrations.legacy_files.model import Pickup, Timers
from reconciler.merge.model.change import Change
from reconciler.merge.model.landing import Landing
from reconciler.merge.model.pull_request import PullRequest
from reconciler.merge.model.queue import MergeQueue
from reconciler.people.model.channels import AskedDigest, Channel, Digest, DraftTicket, Listener, Polling, Sending
from reconciler.people.model.input_request import HeldTickets, InputRequest, OpenFailure
from reconciler.people.model.promise import Promise, Registry
from reconciler.pipelines.model.run import Gate, Run, Source, Step
from reconciler.pipelines.model.trigger import Cursor, Event, Firing
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.usage import Budget, Day

KINDS: dict[str, type[Record]] = {
    kind.kind: kind
    for kind in (
        *(Workspace, AbandonedJob, Problem, OpenFailure, HeldTickets, Sweep, Budget, Day),
        *(Source, Run, Gate, Step, Cursor, Firing, Event),
        *(Task, Attempt, Change, Landing, MergeQueue, BaselineCheck, PullRequest, InputRequest),
        *(Notice, Channel, Sending, Listener, Polling, Digest, AskedDigest, DraftTicket, Promise, Registry),
        *(Booking, Relay, Pickup, Timers, ForgeLink, ForgeIssue),
    )
}
