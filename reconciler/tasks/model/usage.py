"""Tokens and dollars, and the records that count them."""

from reconciler.config.settings import Prices
from reconciler.config.values import Value, replace
from reconciler.core.record import Record


class Usage(Value, frozen=True, kw_only=True):
    tokens: int = 0
    """Fresh input, cache writes and output."""
    estimated: int = 0
    """How many of those are not established: a guess from running time, or the count of an agent that misses some."""
    cache_read: int = 0
    cost_usd: float = 0
    output: int = 0
    cache_write: int = 0
    """These two are parts of `tokens`, where the agent tells them apart. They have prices of their own."""
    unpriced: int = 0
    """How many of `tokens` are missing from `cost_usd`, because nobody knows what they cost."""

    def plus(self, other: "Usage", sign: int = 1) -> "Usage":
        return Usage(
            tokens=self.tokens + sign * other.tokens,
            estimated=self.estimated + sign * other.estimated,
            cache_read=self.cache_read + sign * other.cache_read,
            cost_usd=round(self.cost_usd + sign * other.cost_usd, 6),
            output=self.output + sign * other.output,
            cache_write=self.cache_write + sign * other.cache_write,
            unpriced=self.unpriced + sign * other.unpriced,
        )

    def priced(self, prices: Prices | None) -> "Usage":
        """With the agent's own figure if it has one, else at these prices. Tokens of no known kind count as input."""
        if self.cost_usd:
            return self
        if prices is None:
            return replace(self, unpriced=self.tokens)
        millionths = (
            (self.tokens - self.output - self.cache_write) * prices.input
            + self.output * prices.output
            + self.cache_write * (prices.input if prices.cache_write is None else prices.cache_write)
            + self.cache_read * (prices.input if prices.cache_read is None else prices.cache_read)
        )
        return replace(self, cost_usd=round(millionths / 1e6, 6), unpriced=0)

    @property
    def cost_is_complete(self) -> bool:
        return not self.unpriced

    @property
    def dollars(self) -> str:
        return dollars(self.cost_usd, complete=self.cost_is_complete)


def dollars(cost_usd: float, *, complete: bool = True) -> str:
    """A cost as people read it, or nothing where nothing was spent."""
    if not cost_usd:
        return "" if complete else "cost unknown"
    if cost_usd < 0.0001:
        return "under $0.0001" if complete else "cost unknown"
    figure = f"${cost_usd:,.2f}" if cost_usd >= 0.01 else f"${cost_usd:.4f}"
    return figure if complete else f"at least {figure}"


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
    warned_of_cost: bool = False
