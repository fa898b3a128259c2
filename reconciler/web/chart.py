"""Stacked bars, one for each day."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from math import floor, log10

DAYS = 30
_SERIES_MAX = 8
_OTHERS = "other teams"  # No team can have this name.


@dataclass(frozen=True)
class Piece:
    series: int
    value: int
    below: int


@dataclass(frozen=True)
class Bar:
    day: date
    total: int
    pieces: list[Piece]


@dataclass(frozen=True)
class Chart:
    series: list[str]
    bars: list[Bar]
    top: int
    """A round and even number, which no bar exceeds."""


def last_days(today: date) -> list[date]:
    return [today - timedelta(days=back) for back in reversed(range(DAYS))]


def stack(days: Mapping[date, Mapping[str, int]], names: list[str]) -> Chart:
    """`names` are the series, from the bottom up. Those that there is no colour for are added together."""
    series = names if len(names) <= _SERIES_MAX else [*names[: _SERIES_MAX - 1], _OTHERS]
    bars: list[Bar] = []
    for day, values in days.items():
        sums: Counter[int] = Counter()
        for name, value in values.items():
            sums[min(names.index(name), _SERIES_MAX - 1)] += value
        pieces: list[Piece] = []
        total = 0
        for number, value in sorted((+sums).items()):
            pieces.append(Piece(number, value, total))
            total += value
        bars.append(Bar(day, total, pieces))
    return Chart(series, bars, _round_up(max(bar.total for bar in bars)))


def _round_up(value: int) -> int:
    scale = 10 ** floor(log10(max(value, 2)))
    return next(top for step in (1, 2, 3, 4, 6, 8, 10) if (top := step * scale) >= max(value, 2) and top % 2 == 0)
