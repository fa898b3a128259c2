"""Immutable values, and the one way to make a changed copy of one."""

from typing import ParamSpec, Protocol, TypeVar

import msgspec

Fields = ParamSpec("Fields")
V_co = TypeVar("V_co", covariant=True)


class Value(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Plain immutable data. Defaults are left out when it is stored, so changing one is a change of format."""


class Replaceable(Protocol[Fields, V_co]):
    """Lets a function take the fields of a struct as keywords.

    From Python 3.13 on, a type checker derives `__replace__` from the fields, and so checks each name and type.
    msgspec has the method on every Python that we support. That is why `make lint` also checks against 3.13.
    """

    def __replace__(self, *args: Fields.args, **fields: Fields.kwargs) -> V_co: ...


def replace(value: Replaceable[Fields, V_co], /, *args: Fields.args, **fields: Fields.kwargs) -> V_co:
    return value.__replace__(*args, **fields)
