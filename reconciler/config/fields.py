"""The kinds of value that settings, pipelines and task files share, taken the way people type them."""

import difflib
import re
import shlex
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar, cast
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from reconciler.config.guards.ids import ID_PATTERN, NAME_MAX, STEP_MAX, id_problem
from reconciler.config.guards.waivers import checked_waivers
from reconciler.config.limits import COMMAND_CHARACTERS_MAX
from reconciler.config.placeholders import PLACEHOLDER

T = TypeVar("T")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    by_folded = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower()[:200], by_folded, n=1)
    return f"; did you mean '{by_folded[close[0]]}'?" if close else ""


def _id_of_at_most(limit: int) -> AfterValidator:
    def check(text: str) -> str:
        if problem := id_problem(text, limit):
            raise ValueError(f"'{text}' cannot be used: {problem}")
        return text

    return AfterValidator(check)


def _listed(value: Any) -> Any:
    return cast(Any, value) if isinstance(value, list) else [value]


def _split_at_commas(value: Any) -> Any:
    """A comma inside braces belongs to a glob."""
    if not isinstance(value, str):
        return _listed(value)
    return re.split(r",\s++(?![^{}]{0,256}\})", value)


def _whole_number(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,3}(?:\.[0-9]{3})+", value):
        raise ValueError(f"'{value}' can be read in two ways; write it without the dot, as in 200_000")
    grouped = isinstance(value, str) and re.fullmatch(r"[0-9]{1,3}(?:[, \xa0\u202f][0-9]{3})+", value)
    return re.sub(r"\D", "", grouped[0]) if grouped else value


def _split_command(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > COMMAND_CHARACTERS_MAX:
        raise ValueError(f"this is past the limit of {COMMAND_CHARACTERS_MAX:,} characters; call a script")
    # A placeholder is one word, however it is spaced.
    line = PLACEHOLDER.sub(r"{{\1}}", value).replace("\\\n", " ").strip()
    unquoted = re.sub(r"""'[^']*'|"(?:[^"\\]|\\.)*+"?|\\.""", "_", line)
    if operator := re.search(r"&&|\|\||[|&;<>`\n]|\$[({A-Za-z_]|^\w+=", unquoted):
        raise ValueError(
            f"{operator[0]!r} is a shell operator, and commands run without a shell; "
            "write [sh, -c, '...'] or call a script"
        )
    try:
        return shlex.split(line)
    except ValueError:
        raise ValueError("a quote is not closed; close it, or write the command as a list of words") from None


def _no_null_bytes(argv: list[str]) -> list[str]:
    if not argv[0] or any("\0" in word for word in argv):
        raise ValueError("a command starts with a program's name and holds no NUL character")
    return argv


def _unambiguous(value: Any) -> Any:
    items = cast(list[Any], value) if isinstance(value, list) else []
    if len(items) > 1 and all(isinstance(item, str) and len(item.split()) == 1 for item in items):
        raise ValueError(f"this is a list of commands; for one command write [[{', '.join(items)}]]")
    return cast(Any, value)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        known = {zone.lower(): zone for zone in available_timezones()}
        if name.lower() in known:
            return known[name.lower()]
        hint = did_you_mean(name, known.values()) or "; use a name such as Asia/Seoul"
        raise ValueError(f"unknown time zone '{name}'{hint}") from None
    return name


def _empty_if_null(value: Any) -> Any:
    return "" if value is None else value


def _lowered(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


_SCALAR = {"type": ["string", "number", "boolean"]}
_ID_SCHEMA = WithJsonSchema({"type": ["string", "number"], "pattern": ID_PATTERN})

Text = Annotated[str, WithJsonSchema(_SCALAR)]
Name = Annotated[str, _id_of_at_most(NAME_MAX), _ID_SCHEMA]
StepId = Annotated[str, _id_of_at_most(STEP_MAX), _ID_SCHEMA]
Zone = Annotated[str, AfterValidator(_zone)]
Choice = Annotated[T, BeforeValidator(_lowered)]
Many = Annotated[list[T], BeforeValidator(_listed)]
Listed = Annotated[list[T], BeforeValidator(_split_at_commas)]
"""A list of ids or globs, which people also write as `a, b` with no brackets."""
Count = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_whole_number)]
Positive = Annotated[int, Field(gt=0, le=10**15), BeforeValidator(_whole_number)]
TextByName = dict[str, Annotated[Text, BeforeValidator(_empty_if_null)]]
Waivers = Annotated[TextByName, AfterValidator(checked_waivers)]
Seconds = Annotated[float, Field(ge=0, le=10**9)]
Span = Annotated[float, Field(gt=0, le=10**7)]
Command = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(_split_command),
    AfterValidator(_no_null_bytes),
    WithJsonSchema({"anyOf": [{"type": "array", "items": _SCALAR, "minItems": 1}, _SCALAR]}),
]
Commands = Annotated[Many[Command], BeforeValidator(_unambiguous)]
