"""Ids become file and branch names, so their alphabet is small."""

import re

NAME_MAX = 64
STEP_MAX = 128
TASK_MAX = 215
ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
_ID = re.compile(ID_PATTERN)


def id_problem(text: str, limit: int = TASK_MAX) -> str | None:
    if not _ID.fullmatch(text) or ".." in text:
        return "an id is ASCII letters, digits, '.', '_' and '-', starts with a letter or digit, and holds no '..'"
    if len(text) > limit:
        return f"an id has at most {limit} characters here"
    return None
