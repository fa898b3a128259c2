"""What would follow: the real planner on a copy of the records, against an outside where everything succeeds.

The first pass of `--dry-run` is exact, since it gets real answers. From then on every job and agent is taken to
succeed, and each effect that people would notice is put into words. Nobody is taken to approve or merge anything,
except by `run --dry-run`, which is asked how a whole pipeline would go.
"""

import contextlib
import shlex
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any, Literal

from msgspec import Struct

from reconciler.config.catalog import Spec
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.config.terms import Target
from reconciler.core.effects import SIMULATED, Archived, Effect, EffectResult, IdInUse, Query, ResultOf
from reconciler.core.mutation import Move
from reconciler.core.record import Record
from reconciler.core.workspace import AtWork, LowDisk, Workspace, WorkspaceState
from reconciler.core.world import World
from reconciler.engine.loop import TICK_S
from reconciler.engine.planner import Plan, owed_effects, plan
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused, describe_error
from reconciler.integrations.cokacdir.model import (
    Wake,
)
from reconciler.integrations.forge.model import Sync
from reconciler.integrations.legacy_files.model import OpenResult, ReadTimers
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.jobs import Land, Propose, Publish, Revert
from reconciler.people.controllers.decisions import Decide
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.input_requests import awaiting_approval
from reconciler.people.controllers.request import Actor, Role
from reconciler.people.model.input_request import ApprovalFile
from reconciler.people.model.messaging import Notified, Poll, Send, SetUp
from reconciler.people.model.promise import ForeignView
from reconciler.pipelines.model.run import Check, Run
from reconciler.pipelines.model.trigger import SavedAt, TeamOfOutsideTask
from reconciler.store.context import Context
from reconciler.store.kinds import KINDS
from reconciler.store.store import MemoryStore
from reconciler.tasks.controllers.dispatch import StartRun
from reconciler.tasks.model.effects import (
    CloseOut,
    Drive,
    FolderMissing,
    LandingsOn,
    LastCloseout,
    RemainsOf,
    StatusOf,
    TeamLocked,
    TextOnTarget,
)
from reconciler.tasks.model.report import AttemptStatus
from reconciler.tasks.model.usage import Day

_AGREEING = Actor("a person (simulated)", Role.APPROVER)
_PASSES_MAX = 20_000
_LOOKS_MAX = 40_000
"""Changes that wait for a person pile up, and each pass looks at all of them. This many looks take a few seconds."""
_STAY_TRUE = (
    TeamLocked,
    ReadTimers,
    TeamOfOutsideTask,
    OpenResult,
    Notified,
    ApprovalFile,
    ForeignView,
    SetUp,
    SavedAt,
    LowDisk,
    AtWork,
    LastCloseout,
    RemainsOf,
    LandingsOn,
    TextOnTarget,
    FolderMissing,
)
"""The queries about things that our own effects do not change. They get real answers throughout."""


class OutsideEffect(Struct, frozen=True):
    kind: Literal["agent", "command", "branch", "push", "pull_request", "message", "marker"]
    subject: str
    text: str


class Forecast(Struct, frozen=True):
    next_pass: list[Move]
    then: list[Move | OutsideEffect]
    """In the order in which they would happen."""
    complete: bool
    """False if the work would go on for longer than is worth looking at."""

    @property
    def later_actions(self) -> list[Move]:
        return [event for event in self.then if isinstance(event, Move)]

    @property
    def effects(self) -> list[OutsideEffect]:
        return [event for event in self.then if isinstance(event, OutsideEffect)]


class _Simulation:
    def __init__(
        self, context: Context, real: World, spec: Spec, records: Iterable[Record], *, people_agree: bool
    ) -> None:
        self._context, self._real, self._spec, self.people_agree = context, real, spec, people_agree
        self._now = real.now
        self._results: dict[str, EffectResult] = {}
        self._tips: dict[Target, str | None] = {}
        self._agents_wait = False
        self._troubles: dict[str, tuple[Record, str]] = {}
        self.events: list[Move | OutsideEffect] = []
        self.store = MemoryStore()
        self.store.last_commit = real.seq - 1
        for record in records:
            self.store.records.put(record)

    def world(self) -> World:
        real, store = self._real, self.store
        uptime, seq = real.uptime + self._now - real.now, store.last_commit + 1
        troubles = list(self._troubles.values())
        return World(self._spec, store.records, self._answer, now=self._now, uptime=uptime, seq=seq, troubles=troubles)

    def _answer(self, query: Query[Any]) -> Any:
        if isinstance(query, ResultOf):
            return self._results.get(query.key)
        if isinstance(query, StatusOf):
            return (
                AttemptStatus(phase="running") if self._agents_wait else AttemptStatus(phase="ended", message=SIMULATED)
            )
        if isinstance(query, Archived):
            return self.store.archived(KINDS[query.kind], query.id) or self._real.query(query)
        if isinstance(query, IdInUse):
            return bool(self._real.records.get(Run, query.key)) or self._real.query(query)
        return self._real.query(query) if type(query) in _STAY_TRUE else query.default_answer

    def carry_out(self, decided: Plan) -> bool:
        """Returns whether another pass may have something to do."""
        self.store.commit(decided.mutations, decided.texts, self._now)
        world, answered = self.world(), False
        for record, effect in owed_effects(world):
            if isinstance(effect, Exception):
                answered |= record.key not in self._troubles
                self._troubles[record.key] = record, describe_error(effect)
            # A poll that went well would be followed by another, without end.
            elif not isinstance(effect, Poll) and effect.key not in self._results:
                if self._is_new(effect):
                    self.events += _describe(effect)
                self._results[effect.key], answered = EffectResult(value=effect.preview(self)), True
        # Agents that outran the merge queue would put the whole backlog in its line, which every pass looks at.
        moved, waited = bool(decided.mutations or answered), self._agents_wait
        self._agents_wait = moved and world.records.has(Change, (ChangeState.IN_LINE,))
        if moved or waited:
            return True
        # A tick would stay for a near deadline, such as the gap between two messages.
        if (at := decided.wakes.get("hold", inf)) < self._real.now + TICK_S and at > self._now:
            self._now = at
            return True
        return False

    def _is_new(self, effect: Effect[Any]) -> bool:
        """An agent that is at work already will not be started."""
        return not (isinstance(effect, Drive) and self._context.job(effect.task.attempt_key).exists())

    def run_pass(self, requests: Sequence[Submission[Any]] = ()) -> tuple[Plan, bool]:
        world = self.world()
        if self.people_agree:
            approvals = (Submission(_AGREEING, Decide(asking.id, True)) for asking in awaiting_approval(world))
            requests = [*requests, *approvals]
        decided = plan(world, requests)
        self.events += decided.actions
        return decided, self.carry_out(decided)

    def move_tip(self, target: Target, commit: str) -> None:
        self._tips[target] = commit

    def tip(self, target: Target, last_seen: str | None) -> str:
        """A remote is not asked, so its branch is taken to be where the task last saw it."""
        if target not in self._tips and not target.remote:
            from reconciler.git.repository import Repository

            self._tips[target] = None
            with (
                contextlib.suppress(Refused),
                Repository(self._context.layout.resolve(target.repository)) as repository,
            ):
                self._tips[target] = repository.local_tip(target.branch)
        return self._tips.get(target) or last_seen or SIMULATED


def _describe(effect: Effect[Any]) -> list[OutsideEffect]:
    match effect:
        case Drive(want="run", task=task):
            what = f"start the agent of team {task.team}" if task.spec.prompt_digest else ""
            text = what or f"run {one_line(redact(shlex.join(task.filled(task.spec.command))))}"
            return [OutsideEffect("agent" if what else "command", task.id, text)]
        case Drive(want="stop", task=task):
            return [OutsideEffect("agent", task.id, f"stop attempt {task.attempt}")]
        case Check(argv=argv):
            return [OutsideEffect("command", effect.key.partition("@")[0], f"run {one_line(redact(shlex.join(argv)))}")]
        case Land(work=work) | Revert(work=work):
            target, what = work.terms.target, "its change" if isinstance(effect, Land) else "its revert"
            if target.remote:
                return [OutsideEffect("push", work.id, f"push {what} to {target.branch} of {redact(target.remote)}")]
            return [OutsideEffect("branch", work.id, f"move the branch {target.branch} to {what}")]
        case Publish(work=work):
            text = f"push {work.change.saved and work.change.saved.branch} to {redact(work.terms.target.remote or '')}"
            return [OutsideEffect("push", work.id, text)]
        case Propose(task=name):
            return [OutsideEffect("pull_request", name, "run pr_command")]
        case Sync(to_open=to_open, issues=issues, to_tell=to_tell):
            pulls = [
                OutsideEffect("pull_request", pull.task, f"open: {pull.title}")
                for pull in to_open
                if not pull.only_find
            ]
            pulls += [
                OutsideEffect("message", each.task, f"comment on pull request #{each.number}") for each in to_tell
            ]
            unshown = (issue for issue in issues if not issue.is_shown)
            return pulls + [OutsideEffect("message", each.task, f"comment on issue #{each.number}") for each in unshown]
        case Send(channel=channel, message=message):
            verb = "edit a message in" if message.replaces else "send to"
            return [OutsideEffect("message", channel, f"{verb} {channel}: {one_line(message.text, 160)}")]
        case Wake(relay=relay):
            return [OutsideEffect("message", relay.task, f"send the report to team {relay.coordinator}, and wake it")]
        case CloseOut(task_id=name, markers=markers):
            return [OutsideEffect("marker", name, f"write {name}{suffix}") for suffix in markers]
        case _:
            return []


def forecast(reconciler: Reconciler, events_max: float = inf) -> Forecast:
    """The next pass exactly, and what would follow from it. It leaves off once it has `events_max` events."""
    real = reconciler.look()
    decided = plan(real)
    # That pass quarantines each pipeline that holds a secret, so the later ones no longer find its file.
    spec = Spec(real.settings, [file for file in real.spec.files if not file.holds_secret], real.spec.settings_errors)
    simulation = _Simulation(reconciler.context, real, spec, real.records, people_agree=False)
    goes_on = simulation.carry_out(decided)
    passes = looks = 0
    while goes_on and passes < _PASSES_MAX and looks < _LOOKS_MAX and len(simulation.events) < events_max:
        goes_on = simulation.run_pass()[1]
        passes += 1
        looks += simulation.store.records.count(Change, ChangeState.AWAITING_APPROVAL, ChangeState.AWAITING_MERGE)
    return Forecast(decided.actions, simulation.events, complete=not goes_on)


def forecast_run(reconciler: Reconciler, actor: Actor, request: StartRun) -> tuple[Run, Forecast]:
    """The run as it would end, and all that would happen to it on the way."""
    real = reconciler.look()
    spec = Spec(real.settings, [real.spec.pipeline(request.pipeline)])
    # The run's number and today's limits are real; other work is left out.
    records = (*real.records.of(Workspace, WorkspaceState.ACTIVE), *real.records.of(Day))
    simulation = _Simulation(reconciler.context, real, spec, records, people_agree=True)
    first, goes_on = simulation.run_pass([Submission(actor, request)])
    while goes_on:
        goes_on = simulation.run_pass()[1]
    run = simulation.store.find(Run, first.replies[0])
    if run is None:
        raise LookupError(first.replies[0])
    events = [
        event for event in simulation.events if f"{event.subject}.".startswith(f"{run.id}.") or event.kind == "message"
    ]
    return run, Forecast([], events, complete=True)
