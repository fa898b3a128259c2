"""Tokens, and the records that count them."""

from reconciler.model.base import Record
from reconciler.spec.values import Value


class Usage(Value, frozen=True, kw_only=True):
    tokens: int = 0
    """Fresh input, cache writes and output."""
    estimated: int = 0
    """How many of those are a guess from running time."""
    cache_read: int = 0
    cost_usd: float = 0

    def plus(self, other: "Usage", sign: int = 1) -> "Usage":
        return Usage(
            tokens=self.tokens + sign * other.tokens,
            estimated=self.estimated + sign * other.estimated,
            cache_read=self.cache_read + sign * other.cache_read,
            cost_usd=round(self.cost_usd + sign * other.cost_usd, 6),
        )


NOTHING = Usage()


class Account(Record, frozen=True, kw_only=True):
    usage: Usage = NOTHING
    warned: bool = False
    """People have been told that it nears its limit."""


class Budget(Account, frozen=True, kw_only=True):
    """The tokens of one run, or of one dispatched task and its reviews. It has their id."""

    folder = "budgets"

    limit: int


class Day(Account, frozen=True, kw_only=True):
    """One day's spending. Its id is the date in the workspace's time zone."""

    folder = "days"

    by_team: dict[str, Usage] = {}
    by_pipeline: dict[str, Usage] = {}
    starts: int = 0
