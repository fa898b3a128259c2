"""How planning deals with the outside: it makes queries, and its states owe effects.

All three kinds are plain values, whose type parameter is the type of the answer.

- A `Query` reads, in the middle of a pass. It must be quick, since the writer lock is held.
- An `Effect` writes, after the commit and still under the lock. It is quick, and safe to repeat.
- A `Job` is a slow effect. It runs once for its key, in a supervised process, and leaves a result.

`engine/handlers.py` says which function answers each.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, cast, get_args

import msgspec

from reconciler.config.terms import Target
from reconciler.config.values import Value
from reconciler.core.record import Record

SIMULATED = "(simulated)"
"""Stands for a commit, a command or an address that a preview cannot know."""

T = TypeVar("T")
C = TypeVar("C")

Handler = Callable[[Any, Any], Any]


class Operation(Value, Generic[T], frozen=True, kw_only=True):
    @classmethod
    def handled_by(cls, handler: Callable[[C, Self], T]) -> tuple[type, Handler]:
        """A row of the table of handlers. Making it here lets the type checker match the handler's types to ours."""
        return cls, handler


class Query(Operation[T], frozen=True, kw_only=True):
    """A question to the outside, which is answered at most once a pass for each key."""

    default_answer: ClassVar[Any] = None
    """The answer in a simulation, where nothing else is going on."""

    key: str = ""


class Outside(Protocol):
    """The outside world as a preview imagines it, as far as one effect must know what the others have done."""

    people_agree: bool
    """People are taken to approve and merge whatever asks for it."""

    def tip(self, target: Target, last_seen: str | None) -> str: ...

    def move_tip(self, target: Target, commit: str) -> None: ...


class Effect(Operation[T], frozen=True, kw_only=True):
    """A handler that returns False is not finished, and is called again by the next pass."""

    key: str

    def preview(self, outside: Outside) -> T:
        """The answer that `--dry-run` goes on with: what the handler would give if all went well."""
        return cast(T, None)


class Job(Effect[T], frozen=True, kw_only=True):
    patience_s: ClassVar[float] = 20
    """How long a tick waits for it."""
    background: ClassVar[bool] = False
    """Whether the job recurs for ever, so that `watch --until-idle` does not wait for it."""

    timeout_s: float = 600

    def read(self, value: object) -> T:
        """What the handler returned, from its stored form. Raises msgspec.ValidationError if it is something else."""
        shape = _answer_type(type(self))
        return cast(T, None) if shape is type(None) else msgspec.convert(msgspec.to_builtins(value), shape)


@cache
def _answer_type(kind: type) -> Any:
    bases = (base for ancestor in kind.__mro__ for base in vars(ancestor).get("__orig_bases__", ()))
    return next(arguments[0] for base in bases if (arguments := get_args(base)))


class Facts(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a job has found or done. The answer of an earlier release's job must not pass for one with its defaults."""


class EffectResult(Value, frozen=True, kw_only=True):
    value: Any = None
    error: str | None = None
    lost: bool = False
    """The job was killed before it could answer. Its leftovers are gone, so it may be run again."""
    disk_full: bool = False
    """Whether the job failed for want of room."""
    no_remote: bool = False
    """Whether the job failed at the repository's remote."""


class ResultOf(Query[EffectResult | None], frozen=True, kw_only=True):
    """The result of the effect or job with this key, if it has one yet."""


class Archived(Query[Record | None], frozen=True, kw_only=True):
    kind: str
    id: str


class IdInUse(Query[bool], frozen=True, kw_only=True):
    """Whether finished work, or anybody's file among the events, has this id."""


class EndJob(Effect[bool], frozen=True, kw_only=True):
    """End a job. This effect is finished once nothing of the job runs."""

    job: str
    force: bool = True
    """Kill it, where it would otherwise be asked to stop."""


class AbandonedJob(Record, frozen=True, kw_only=True):
    """A job that no record waits for any more, until nothing of it runs. Its id is the job's key."""

    owner: str
    """The id of its task, gate or baseline check. Their other effects wait, since they may use the same files."""
    queue: str = ""
    """The merge queue in which it still takes up one of the `queue.parallel` runs."""
