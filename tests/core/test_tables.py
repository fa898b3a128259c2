import contextlib

import networkx
import pytest

from reconciler.checks.model.evidence import CheckRun, Clearance, Comparison, Diffstat, SignOff, Violation
from reconciler.config.settings import TeamSettings
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.machine import IllegalTransition
from reconciler.core.records import Records
from reconciler.merge.model.change import Change, Requirements
from reconciler.merge.model.landing import Landing, LandingState
from reconciler.merge.model.queue import MergeQueue
from reconciler.pipelines.model.run import RunState
from reconciler.store.kinds import KINDS
from reconciler.tasks.model.attempt import Attempt, AttemptState, ExecutorKind
from reconciler.tasks.model.task import OUTCOMES, Task, TaskState


def graph_of(machine):
    return networkx.DiGraph({state: list(row) for state, row in machine.rows.items()})


@pytest.mark.parametrize("kind", KINDS)
def test_every_state_has_a_row_can_be_reached_and_can_end(kind):
    machine = KINDS[kind].machine
    graph = graph_of(machine)

    assert set(graph) == set(type(machine.initial)) == {machine.initial, *networkx.descendants(graph, machine.initial)}
    if machine.final and kind != "source":  # An invalid file's record is archived when the file is mended.
        assert [state for state in machine.open if not networkx.descendants(graph, state) & {*machine.final}] == []


def test_no_outcome_is_reached_but_through_closeout():
    graph = graph_of(Task.machine)

    assert {state for outcome in OUTCOMES for state in graph.predecessors(outcome)} == {TaskState.LEDGERED}


@pytest.mark.parametrize("target", [TaskState.DONE, RunState.CANCELLED, "attempting"])
def test_a_move_that_is_not_in_the_table_is_refused(target):
    with pytest.raises(IllegalTransition, match="no move leads from queued"):
        Task.machine.check(TaskState.QUEUED, target, None, Records())


def test_a_controller_cannot_name_a_state_that_its_kind_lacks():
    with pytest.raises(TypeError):
        Controller(Task, (AttemptState.DRAINING,))


@pytest.mark.parametrize(
    ("needs_clone", "base", "starts"), [(True, None, False), (True, "c", True), (False, None, True)]
)
def test_a_scoped_attempt_starts_only_with_its_clone(needs_clone, base, starts):
    fields = {
        "task": "t",
        "number": 1,
        "team": "a",
        "settings": TeamSettings(agent="command", slots=1, sandbox="auto"),
        "agent": "command",
        "started_at": 0,
    }
    attempt = Attempt(id="t@1", executor=ExecutorKind.LOCAL, needs_clone=needs_clone, base=base, **fields)

    with contextlib.nullcontext() if starts else pytest.raises(IllegalTransition, match="only in a clone"):
        Attempt.machine.check(AttemptState.STARTING, AttemptState.RUNNING, attempt, Records())


def _verified(tree, failure=None):
    return (CheckRun(stage="verify", tree=tree, command="test", exit_code=0, failure=failure),)


_READY = Change(
    id="t",
    queue="q",
    requires=Requirements(verify=True, review=True),
    snapshot_tree="snapshot",
    merge_sha="commit",
    comparison=Comparison(tree="merged", diffstat=Diffstat(files=1)),
    clearance=Clearance(asks=False, rule=""),
    checks=_verified("merged"),
    review=SignOff(tree="snapshot", by="other"),
)
_ASKS = Clearance(asks=True, rule="")


@pytest.mark.parametrize(
    ("fields", "holder", "complaint"),
    [
        ({}, "t", None),
        ({"clearance": _ASKS, "review": None, "approval": SignOff(tree="snapshot", by="me")}, "t", None),
        ({}, "another", "turn"),
        ({"checks": ()}, "t", "that very tree"),
        ({"checks": _verified("an earlier merge")}, "t", "that very tree"),
        ({"checks": _verified("merged", "exited 1")}, "t", "that very tree"),
        ({"review": SignOff(tree="an earlier snapshot", by="other")}, "t", "that very tree"),
        ({"clearance": _ASKS}, "t", "that very tree"),
        ({"clearance": None}, "t", "that very tree"),
        ({"clearance": _ASKS, "approval": SignOff(tree="an earlier snapshot", by="me")}, "t", "that very tree"),
        ({"merge_sha": None}, "t", "scope guard"),
        (
            {"comparison": replace(_READY.comparison, violations=(Violation(path="x", rule="paths"),))},
            "t",
            "scope guard",
        ),
    ],
)
def test_a_change_lands_only_with_evidence_for_that_very_tree(fields, holder, complaint):
    records = Records()
    records.put(MergeQueue(id="q", stack=(holder,)))
    records.put(replace(_READY, **fields))

    with pytest.raises(IllegalTransition, match=complaint) if complaint else contextlib.nullcontext():
        Landing.machine.check(LandingState.NEW, LandingState.MOVING, Landing(id="t", queue="q"), records)
