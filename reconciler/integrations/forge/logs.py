"""Finds the part of a CI job's log that holds its failure.

The end of a log is often something else. After the step that failed, a runner prints its cleaning up, and then the
whole log of each service container.
"""

import re
from collections import deque
from collections.abc import Iterable

_LINES_KEPT = 600
_LINE_CHARACTERS_MAX = 2000
_TIMESTAMP = re.compile(r"\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?")
_FAILURE = re.compile(r"##\[error\]|\s*\u274c\s+Failure - ")
"""How GitHub's runner marks an error, and how Gitea's ends a step that has failed."""
_CLEANING_UP = ("Post job cleanup.", "Print service container logs:", "Stop and remove container:")


def up_to_the_failure(log: Iterable[str]) -> str:
    """The lines that lead up to the last error of the job's own steps, or else the last lines. Timestamps are cut."""
    recent, at_failure = deque[str](maxlen=_LINES_KEPT), list[str]()
    for stamped in log:
        line = stamped[stamp.end() :] if (stamp := _TIMESTAMP.match(stamped)) else stamped
        if at_failure and line.startswith(_CLEANING_UP):
            break
        recent.append(line[:_LINE_CHARACTERS_MAX])
        if _FAILURE.match(line):
            at_failure = list(recent)
    return "\n".join(at_failure or recent)
