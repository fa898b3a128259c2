"""Prints moves: those that are planned, and those that were made."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from reconciler.cli.output import Span, columns, say, spoken_state, state_style
from reconciler.config.guards.text import one_line
from reconciler.core.mutation import Move
from reconciler.core.wording import ROUTINE, spoken

if TYPE_CHECKING:
    from reconciler.engine.dry_run import Forecast, OutsideEffect


def _sign(action: Move) -> Span:
    if action.source is None:
        return "+", "green"
    if action.target in ("skipped", "cancelled", "dropped"):
        return "-", "red"
    return ("!", "red") if state_style(action.target) == "red" else ("~", "yellow")


def _effect_row(effect: "OutsideEffect") -> list[Span]:
    return [(">", "magenta"), ("effect", "dim"), (effect.subject, "bold"), "", (effect.kind, "magenta"), effect.text]


def _move_row(move: Move) -> list[Span]:
    source = f"{spoken(move.source)} ->" if move.source else ""
    target, reason = spoken_state(move.target, move.reason), one_line(move.reason.plain, 400)
    return [_sign(move), (move.kind, "dim"), (move.subject, "bold"), source, target, reason]


def show_actions(actions: "Sequence[Move | OutsideEffect]") -> None:
    columns(_move_row(action) if isinstance(action, Move) else _effect_row(action) for action in actions)


def show_news(actions: Sequence[Move]) -> None:
    """What has come of a person's command, without the moves in between."""
    columns(
        ((action.subject, "bold"), spoken_state(action.target, action.reason), one_line(action.reason.plain, 400))
        for action in actions
        if is_news(action)
    )


def show_plan(actions: Sequence[Move]) -> None:
    if not actions:
        say(("No changes.", "green"), " Everything that can move has moved.")
        return
    show_actions(actions)
    ends = {(action.kind, action.subject): spoken(action.target, action.reason) for action in actions}
    totals = Counter((kind, state) for (kind, _), state in ends.items())
    summary = ", ".join(f"{n} {kind}{'s' * (n != 1)} to be {state}" for (kind, state), n in totals.items())
    say("\n", ("Plan: ", "bold"), summary, ".")


def show_what_follows(forecast: "Forecast") -> None:
    if forecast.then:
        say("\n", ("Then, if every job and agent succeeds:", "bold"))
        show_actions(forecast.then)
    if not forecast.complete:
        say("And more, which is left out.")


def is_news(action: Move) -> bool:
    """Whether a move is news to somebody who follows along, and wants a line for each event and not for each record."""
    if action.kind == "step":
        return action.target == "skipped"
    if action.kind == "task":
        lost_its_turn = (action.source, action.target) == ("landing", "in_line")
        return action.source is not None and (lost_its_turn or action.target not in ROUTINE)
    return action.target not in ("pending", "checking")
