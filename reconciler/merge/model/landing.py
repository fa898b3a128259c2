"""A landing: the move of a target to a change's commit, with the health probe around it.

It has its change's id, and lives while that change is `landing`. In a batch only the last change has one. The jobs of
`landing` and `reverting` are never ended early: a cancel waits for their answers, so no target is left half moved.
"""

from enum import StrEnum

from reconciler.core.machine import StateMachine, When
from reconciler.core.record import LiveRecords, Record, initial
from reconciler.merge.model.change import Change, has_all_evidence, has_the_turn, passed_the_guard


class LandingState(StrEnum):
    NEW = "new"
    PROBING_FIRST = "probing_first"
    """The health probe runs on the target, so that the change is not reverted for what was wrong before."""
    MOVING = "landing"
    PROBING = "probing"
    REVERTING = "reverting"


def _in_its_turn(landing: "Landing", records: LiveRecords) -> bool:
    """A change moves the target only in its turn."""
    return has_the_turn(records.need(Change, landing.id), records)


def _guarded(landing: "Landing", records: LiveRecords) -> bool:
    """Only a commit that the scope guard has passed lands."""
    return passed_the_guard(records.need(Change, landing.id), records)


def _with_evidence(landing: "Landing", records: LiveRecords) -> bool:
    """A change lands only with its checks, its review and its approval for that very tree."""
    return has_all_evidence(records.need(Change, landing.id), records)


def _has_arrived(landing: "Landing", records: LiveRecords) -> bool:
    """Only a change that is on the target is probed there."""
    return records.need(Change, landing.id).delivered is not None


def _failed_its_probe(landing: "Landing", records: LiveRecords) -> bool:
    """Only a landed change whose health probe has failed is reverted."""
    return records.need(Change, landing.id).unhealthy is not None


_S = LandingState


class Landing(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            _S.NEW: (
                _S.PROBING_FIRST,
                When(_S.MOVING, _in_its_turn, _guarded, _with_evidence),
                When(_S.PROBING, _has_arrived),
                When(_S.REVERTING, _in_its_turn, _failed_its_probe),
            ),
            _S.PROBING_FIRST: (When(_S.MOVING, _in_its_turn, _guarded, _with_evidence),),
            _S.MOVING: (When(_S.PROBING, _has_arrived),),
            _S.PROBING: (When(_S.REVERTING, _failed_its_probe),),
            _S.REVERTING: (),
        },
        working=(_S.PROBING_FIRST, _S.MOVING, _S.PROBING, _S.REVERTING),
    )

    state: LandingState = initial(_S.NEW)
    queue: str

    @property
    def subject_id(self) -> tuple[str, str]:
        return "task", self.id

    @property
    def shown_state(self) -> str | None:
        return {_S.NEW: None, _S.PROBING_FIRST: "verifying"}.get(self.state, self.state)

    @property
    def job_queue(self) -> str:
        return self.queue
