"""Turns what the API answers into JSON, for the command line and MCP. Reasons become sentences here."""

from typing import Any, cast

import msgspec

from reconciler.core.mutation import Move
from reconciler.core.reason import Action, Reason


def as_document(value: Any) -> Any:
    """The value as nothing but what JSON can hold."""
    match value:
        case str() | int() | float() | None:
            return value
        case Reason():
            return str(value)
        case Action():
            return {"verb": value.verb, "command": value.command}
        case Move():
            return msgspec.to_builtins(value) | {"reason": str(value.reason)}
        case dict():
            return {key: as_document(item) for key, item in cast(dict[Any, Any], value).items()}
        case list() | tuple():
            return [as_document(item) for item in cast(list[Any], value)]
        case _:
            return msgspec.to_builtins(value)
