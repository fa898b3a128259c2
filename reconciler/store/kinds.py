"""Every kind of record that the ledger can hold."""

from reconciler.controllers.notifications.notices import Notice
from reconciler.integrations.cokacdir.model import Booking, Relay
from reconciler.integrations.forge.model import ForgeIssue, ForgeLink
from reconciler.integrations.legacy_files.model import Pickup, Timers
from reconciler.model.attempt import Attempt
from reconciler.model.base import Record
from reconciler.model.baseline import BaselineCheck
from reconciler.model.change import Change
from reconciler.model.effects import AbandonedJob
from reconciler.model.input_request import InputRequest
from reconciler.model.landing import Landing
from reconciler.model.merge_queue import MergeQueue
from reconciler.model.notice import Channel, Digest, Listener, Polling, Sending
from reconciler.model.open_failure import OpenFailure
from reconciler.model.pipeline import Gate, Run, Source, Step
from reconciler.model.promise import Promise, Registry
from reconciler.model.pull_request import PullRequest
from reconciler.model.task import Task
from reconciler.model.trigger import Cursor, Event, Firing
from reconciler.model.usage import Budget, Day
from reconciler.model.workspace import Problem, Sweep, Workspace

KINDS: dict[str, type[Record]] = {
    kind.kind: kind
    for kind in (
        *(Workspace, AbandonedJob, Problem, OpenFailure, Sweep, Budget, Day),
        *(Source, Run, Gate, Step, Cursor, Firing, Event),
        *(Task, Attempt, Change, Landing, MergeQueue, BaselineCheck, PullRequest, InputRequest),
        *(Notice, Channel, Sending, Listener, Polling, Digest, Promise, Registry),
        *(Booking, Relay, Pickup, Timers, ForgeLink, ForgeIssue),
    )
}
