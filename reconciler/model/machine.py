"""A state machine given as a table, and run by `transitions`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

Rows = Mapping[str, Mapping[str, str]]
"""For each state, the state that each trigger leads to. The first row is the initial state."""


class StateMachine:
    def __init__(self, rows: Rows, final: tuple[str, ...] = ()) -> None:
        self.rows = rows
        self.initial = next(iter(rows))
        self.final = final
        self.open = tuple(state for state in rows if state not in final)
        self._moves_made: dict[tuple[str, str], str] = {}

    def next(self, state: str, trigger: str) -> str:
        """Raises if the table has no such move."""
        if (state, trigger) not in self._moves_made:
            machine = self._machine
            machine.set_state(state)
            machine.trigger(trigger)
            self._moves_made[state, trigger] = machine.state
        return self._moves_made[state, trigger]

    @cached_property
    def _machine(self) -> Any:
        # One machine serves as a cursor for all records: one each would cost a millisecond and 20 KB apiece.
        from transitions import Machine

        moves = [[trigger, state, target] for state, row in self.rows.items() for trigger, target in row.items()]
        return Machine(states=list(self.rows), transitions=moves, initial=self.initial, auto_transitions=False)


CONSTANT = StateMachine({"open": {}})
"""For records that hold figures and never move."""
