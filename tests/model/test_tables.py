import networkx
import pytest
from transitions import MachineError

from reconciler.model.task_machine import OUTCOMES, TASK
from reconciler.store.kinds import KINDS


def graph_of(table):
    return networkx.DiGraph({state: list(row.values()) for state, row in table.rows.items()})


@pytest.mark.parametrize("kind", KINDS)
def test_every_state_has_a_row_can_be_reached_and_can_end(kind):
    table = KINDS[kind].machine
    graph = graph_of(table)

    assert set(graph) == set(table.rows) == {table.initial, *networkx.descendants(graph, table.initial)}
    if table.final and kind != "source":  # An invalid file's record is retired when the file is mended.
        assert [state for state in table.open if not networkx.descendants(graph, state) & {*table.final}] == []


def test_no_outcome_is_reached_but_through_closeout():
    graph = graph_of(TASK)

    assert {state for outcome in OUTCOMES for state in graph.predecessors(outcome)} == {"collected"}
    assert list(graph.predecessors("collected")) == ["ledgered"]


def test_a_move_that_is_not_in_the_table_is_refused():
    assert TASK.next("queued", "admit") == "starting"
    with pytest.raises(MachineError):
        TASK.next("queued", "done")
    with pytest.raises(AttributeError):
        TASK.next("queued", "to_done")
