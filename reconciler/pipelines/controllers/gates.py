"""Gates: commands that must pass, and approvals that a person must give."""

from reconciler.config.guards.text import one_line
from reconciler.config.placeholders import fill
from reconciler.core.controller import Controller
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import clean, notify
from reconciler.core.problems import report_problem
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.workspace import StandingApproval
from reconciler.core.world import World
from reconciler.people.controllers.input_requests import answer
from reconciler.people.model.dealings import Verb
from reconciler.people.model.input_request import ApprovalFile
from reconciler.pipelines.model.run import Check, Gate, GateState, Run

_RECHECK_MIN_S = 2
_RECHECK_MAX_S = 60


def open_gates(world: World, run: Run, names: tuple[str, ...]) -> list[Gate]:
    """Set going the gates of a step that waits for nothing else. A person is asked once the checks have passed."""
    gates = [_needed(world, world.records.need(Gate, run.part(name))) for name in names]
    checked = all(gate.state is GateState.PASSED for gate in gates if gate.rule.check)
    return [
        _open(world, run, gate) if gate.state is GateState.PENDING and (gate.rule.check or checked) else gate
        for gate in gates
    ]


def _needed(world: World, gate: Gate) -> Gate:
    """A step can be retried while the check that it no longer waited for is still being ended."""
    return (
        world.transition(gate, GateState.PENDING, "a step waits for it again", checks=0)
        if gate.state is GateState.DROPPED
        else gate
    )


def _standing_key(run: Run, gate: Gate) -> str:
    return f"{run.pipeline}/{gate.rule.id}"


def _open(world: World, run: Run, gate: Gate) -> Gate:
    if gate.rule.check:
        return _check(world, gate)
    standing = world.workspace.approvals.get(_standing_key(run, gate))
    if gate.rule.approval == "each_version" and standing and standing.version == run.version:
        return world.transition(
            gate, GateState.PASSED, f"{standing.by} has approved this version", decided_by=standing.by
        )
    gate = _look_for_approval(
        world,
        world.transition(
            gate,
            GateState.AWAITING_APPROVAL,
            Reason(detail="waits for approval", actions=(Action(Verb.APPROVE, gate.id),)),
        ),
    )
    if gate.state is GateState.AWAITING_APPROVAL:
        notify(world, "approval", gate.id, f"{run.id} waits for approval of its gate {gate.rule.id}: {gate.id}")
    return gate


def _check(world: World, gate: Gate) -> Gate:
    # Checking again is routine, and would bury everything else in the plan.
    reason = "" if gate.checks else one_line("run " + " ".join(gate.rule.check))
    gate = world.transition(gate, GateState.CHECKING, reason, checks=gate.checks + 1)
    return world.update(gate, reason=gate.reason or Reason(detail="checking again"))


def _check_job(world: World, gate: Gate) -> Check:
    values = world.records.need(Run, gate.run).values
    return Check(
        key=gate.key, argv=tuple(fill(word, values) for word in gate.rule.check), timeout_s=gate.rule.timeout_s
    )


def _passed(world: World, gate: Gate, _: None) -> None:
    world.transition(gate, GateState.PASSED, "its check passed", job=gate.key)


def _not_passed(world: World, gate: Gate, error: JobError) -> None:
    reason = Reason(
        cause=Cause.CHECK_FAILED, detail=one_line(clean(f"`{' '.join(gate.rule.check)}` {error.text}"), 400)
    )
    world.transition(gate, GateState.WAITING if gate.rule.wait else GateState.FAILED, reason, job=gate.key)


def _check_again(world: World, gate: Gate) -> None:
    waited_s = world.now - gate.created_at
    delay_s = max(gate.rule.recheck_s or _RECHECK_MIN_S, min(_RECHECK_MAX_S, waited_s / 20))
    # Whoever has just put the cause right, and ticks, expects that tick to look.
    is_new_tick = not gate.rule.recheck_s and gate.entered_seq <= world.first_seq
    if not world.paused and gate.entered_seq < world.seq and (is_new_tick or world.due(gate.since + delay_s)):
        _check(world, gate)


def _look_for_approval(world: World, gate: Gate) -> Gate:
    signature = world.query(ApprovalFile(key=gate.id))
    if signature and signature.problem:
        report_problem(world, gate, signature.problem)
    elif signature:
        return decide_gate(world, gate, signature.by, approved=True)
    return gate


def decide_gate(world: World, gate: Gate, by: str, *, approved: bool, note: str = "") -> Gate:
    """A person's answer to a gate in `awaiting_approval`."""
    answer(world, gate, by, approved=approved)
    if not approved:
        reason = Reason(cause=Cause.REJECTED, by=by, detail=clean(note))
        return world.transition(gate, GateState.FAILED, reason, decided_by=by)
    if gate.rule.approval == "each_version":
        run, workspace = world.records.need(Run, gate.run), world.workspace
        standing = {_standing_key(run, gate): StandingApproval(version=run.version, by=by)}
        world.update(workspace, approvals=workspace.approvals | standing)
    return world.transition(gate, GateState.PASSED, f"approved by {by}", decided_by=by)


def drop_gate(world: World, gate: Gate) -> None:
    """Drop a gate that guards nothing any more."""
    if gate.state is GateState.CHECKING:
        gate = world.update(gate, job=gate.key)
    world.transition(gate, GateState.DROPPED, "no step waits for it")


CONTROLLERS = (
    job_controller(Gate, GateState.CHECKING, _check_job, _passed, _not_passed),
    Controller(Gate, (GateState.WAITING,), _check_again),
    Controller(Gate, (GateState.AWAITING_APPROVAL,), _look_for_approval),
)
