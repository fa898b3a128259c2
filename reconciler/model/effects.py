"""How the planner deals with the outside: it asks questions, and its states owe effects.

Both are plain values. Each names its handler, `handler(context, value)`, as "module:function" within this package.
A handler is imported when it is first needed, so a tick pays only for what it does.
"""

from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from reconciler.spec.compiled import Value

T = TypeVar("T")


class Query(Value, Generic[T], frozen=True, kw_only=True):
    """Something to be read, never written. It is asked at most once a pass for each key."""

    handler: ClassVar[str]
    default_answer: ClassVar[Any] = None
    """The answer in a rehearsal, where nothing else is going on."""
    key: str = ""


class Effect(Value, frozen=True, kw_only=True):
    """Something quick and safe to repeat, done under the writer lock.

    A handler that returns False is not finished, and is called again by the next pass.
    """

    handler: ClassVar[str]
    key: str

    def rehearse(self) -> Any:
        """What the handler would answer if all went well, for `run --dry-run`."""
        return None


class Job(Effect, frozen=True, kw_only=True):
    """Something slow: its handler runs once, in a supervised process, and what it returns is the receipt's value."""

    patience_s: ClassVar[float] = 20
    """How long a tick waits for it."""
    background: ClassVar[bool] = False
    """It recurs for ever, so `watch --until-idle` does not wait for it."""
    timeout_s: float = 600


class EffectResult(Value, frozen=True, kw_only=True):
    value: Any = None
    error: str | None = None
    lost: bool = False
    """The job was killed before it could answer. Its leftovers are gone, so it may be run again."""

    def read(self, shape: type[T]) -> T:
        return msgspec.convert(msgspec.to_builtins(self.value), shape)
