"""A state machine, given as a table and run by `transitions`.

A table has a row for each state, with the states that may follow it. The first row is the initial state, and a state
with no way out has an empty row. A dangerous move carries conditions, which look at the record as it would be after
the move and at the other live records. Controllers are meant to check the same things first. The conditions are for
the day when one does not: the move is refused, the record is held, and a person is told.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from functools import cached_property
from typing import Any, Generic, TypeVar

S = TypeVar("S", bound=StrEnum)

Condition = Callable[[Any, Any], bool]
"""Takes the moved record and the live records. Its docstring says what must be true, for the refusal to quote."""


class IllegalTransition(Exception):
    """A controller has asked for a move that the table does not allow."""


class When(Generic[S]):
    """An entry of a row: a state that may follow only if all the conditions hold."""

    def __init__(self, target: S, *conditions: Condition) -> None:
        self.target, self.conditions = target, conditions


class StateMachine(Generic[S]):
    def __init__(
        self, rows: Mapping[S, Iterable[S | When[S]]], *, final: tuple[S, ...] = (), working: tuple[S, ...] = ()
    ) -> None:
        self.rows = {state: dict(map(self._entry, row)) for state, row in rows.items()}
        """The table: the states that may follow each state, with the conditions of each move."""
        self.initial = next(iter(rows))
        self.final = final
        self.working = working
        """The states that owe a job under the record's key. The job is ended if the record leaves before it has."""
        self.open = tuple(state for state in rows if state not in final)

    @staticmethod
    def _entry(entry: S | When[S]) -> tuple[S, tuple[Condition, ...]]:
        return (entry, ()) if isinstance(entry, StrEnum) else (entry.target, entry.conditions)

    def check(self, source: S, target: S, moved: object, records: object) -> None:
        """Raises IllegalTransition unless the table allows the move, and its conditions hold."""
        if type(target) is not type(self.initial) or target not in self.rows[source]:
            raise IllegalTransition(f"no move leads from {source} to {target}")
        self._cursor.set_state(str(source))
        if not self._cursor.trigger(f"move_to_{target}", moved, records):
            unmet = next(condition for condition in self.rows[source][target] if not condition(moved, records))
            raise IllegalTransition(f"the move from {source} to {target} was refused. {unmet.__doc__}")

    @cached_property
    def _cursor(self) -> Any:
        # One machine serves all records of a kind: one each would cost a millisecond and 20 KB apiece.
        from transitions import Machine

        moves: list[Any] = [
            {"trigger": f"move_to_{target}", "source": str(source), "dest": str(target), "conditions": list(conditions)}
            for source, row in self.rows.items()
            for target, conditions in row.items()
        ]
        states = list(map(str, self.rows))
        return Machine(states=states, transitions=moves, initial=states[0], auto_transitions=False)
