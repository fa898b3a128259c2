"""`{{ params.version }}` and its kin. Any other `{{ ... }}` is text."""

import re
from collections.abc import Mapping
from functools import lru_cache

PLACEHOLDER = re.compile(
    r"\{\{ {0,8}(params\.[\w.-]{1,128}|run\.id|event\.task|task\.(?:id|branch)"
    r"|steps\.[\w.-]{1,128}\.(?:summary|branch|commit)) {0,8}\}\}"
)


@lru_cache(maxsize=256)  # Thousands of steps may share one long prompt.
def names_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(PLACEHOLDER.findall(text)))


def step_and_field(name: str) -> tuple[str, str]:
    """The parts of `steps.X.summary`; a step's id may hold dots."""
    step, _, field = name.removeprefix("steps.").rpartition(".")
    return step, field


def fill(text: str, values: Mapping[str, str]) -> str:
    """Substitute in one pass, so that a value is never expanded again."""
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)
