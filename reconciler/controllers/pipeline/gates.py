"""Gates: commands that must pass, and approvals that a person must give."""

from collections.abc import Iterator

from reconciler.controllers import problems
from reconciler.controllers.base import Controller
from reconciler.controllers.notifications.notices import clean, notify
from reconciler.controllers.world import World
from reconciler.guards.text import one_line
from reconciler.integrations.cokacdir.model import FirstCommitSeen
from reconciler.model.effects import Effect
from reconciler.model.pipeline import Gate, Run
from reconciler.model.queries import ApprovalFile
from reconciler.model.task_effects import Check, EndJob
from reconciler.model.workspace import StandingApproval
from reconciler.spec.placeholders import fill

_RECHECK_MIN_S = 2
_RECHECK_MAX_S = 60
_KILLS_MAX = 3


def open_gates(world: World, run: Run, names: tuple[str, ...]) -> list[Gate]:
    """Set going the gates of a step that waits for nothing else. A person is asked once the checks have passed."""
    gates = [_needed(world, world.records.need(Gate, run.part(name))) for name in names]
    checked = all(gate.state == "passed" for gate in gates if gate.rule.check)
    return [
        _open(world, run, gate) if gate.state == "pending" and (gate.rule.check or checked) else gate for gate in gates
    ]


def _needed(world: World, gate: Gate) -> Gate:
    """A step can be retried while the check that it no longer waited for is still being ended."""
    return world.transition(gate, "reset", "a step waits for it again", checks=0) if gate.state == "dropped" else gate


def _standing_key(run: Run, gate: Gate) -> str:
    return f"{run.pipeline}/{gate.rule.id}"


def _open(world: World, run: Run, gate: Gate) -> Gate:
    if gate.rule.check:
        return _check(world, gate)
    standing = world.workspace.approvals.get(_standing_key(run, gate))
    if gate.rule.approval == "each_version" and standing and standing.version == run.version:
        return world.transition(gate, "pass", f"{standing.by} has approved this version", decided_by=standing.by)
    gate = _look_for_approval(world, world.transition(gate, "ask", f"waits for `reconcile approve {gate.id}`"))
    if gate.state == "awaiting_approval":
        notify(world, "approval", gate.id, f"{run.id} waits for approval of its gate {gate.rule.id}: {gate.id}")
    return gate


def _check(world: World, gate: Gate) -> Gate:
    # Checking again is routine, and would bury everything else in the plan.
    reason = "" if gate.checks else one_line("run " + " ".join(gate.rule.check))
    gate = world.transition(gate, "check", reason, checks=gate.checks + 1)
    return world.update(gate, job=gate.key, reason=gate.reason or "checking again")


def _effects_of_check(world: World, gate: Gate) -> Iterator[Effect]:
    values = world.records.need(Run, gate.run).values
    argv = tuple(fill(word, values) for word in gate.rule.check)
    yield Check(key=gate.job, argv=argv, timeout_s=gate.rule.timeout_s)


def _follow_check(world: World, gate: Gate) -> None:
    receipt = world.receipt(gate.job)
    if receipt is None:
        return
    if receipt.lost and gate.checks < _KILLS_MAX:
        _check(world, world.transition(gate, "wait", "its check was interrupted"))
    elif receipt.error:
        reason = one_line(clean(f"`{' '.join(gate.rule.check)}` {receipt.error}"), 400)
        world.transition(gate, "wait" if gate.rule.wait else "fail", reason)
    else:
        world.transition(gate, "pass", "its check passed")


def _check_again(world: World, gate: Gate) -> None:
    waited_s = world.now - gate.created_at
    delay_s = max(gate.rule.recheck_s or _RECHECK_MIN_S, min(_RECHECK_MAX_S, waited_s / 20))
    # Whoever has just put the cause right, and ticks, expects that tick to look.
    is_new_tick = not gate.rule.recheck_s and gate.transition_commit <= world.query(FirstCommitSeen())
    if not world.paused and gate.transition_commit < world.commit and (is_new_tick or world.due(gate.since + delay_s)):
        _check(world, gate)


def _look_for_approval(world: World, gate: Gate) -> Gate:
    signature = world.query(ApprovalFile(key=gate.id))
    if signature and signature.problem:
        problems.report(world, gate, signature.problem)
    elif signature:
        return approve_gate(world, gate, signature.by)
    return gate


def approve_gate(world: World, gate: Gate, by: str) -> Gate:
    if gate.rule.approval == "each_version":
        run, workspace = world.records.need(Run, gate.run), world.workspace
        standing = {_standing_key(run, gate): StandingApproval(version=run.version, by=by)}
        world.update(workspace, approvals=workspace.approvals | standing)
    return world.transition(gate, "pass", f"approved by {by}", decided_by=by)


def drop_gate(world: World, gate: Gate) -> None:
    """For a gate that guards nothing any more."""
    if gate.state == "checking":
        world.transition(gate, "abort", "no step waits for it")
    elif gate.state != "aborting":
        world.transition(gate, "drop", "no step waits for it")


def _effects_of_abort(world: World, gate: Gate) -> Iterator[Effect]:
    yield EndJob(key=gate.key, job=gate.job)


def _confirm_abort(world: World, gate: Gate) -> None:
    if world.receipt(gate.key):
        world.transition(gate, "drop", "its check was ended")
    else:
        world.wake(world.now + 0.05, "hold")


CONTROLLERS = (
    Controller(Gate, ("checking",), _follow_check, _effects_of_check),
    Controller(Gate, ("waiting",), _check_again),
    Controller(Gate, ("awaiting_approval",), _look_for_approval),
    Controller(Gate, ("aborting",), _confirm_abort, _effects_of_abort),
)
