"""Recognises an attempt whose agent never ran, because its program, its sandbox or a service could not start.

These are told by what the system, `env` or the sandbox printed in place of any output of the agent's own.
"""

import re

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.core.reason import Cause
from reconciler.files import read_tail
from reconciler.process.claims import Ending
from reconciler.sandbox.egress.runner import SHELL_NAME
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.report import Failure

# The two shells are those of `egress/runner.py` and `services/host.py`.
_NOT_STARTED = rf"bwrap: execvp |(?:{SHELL_NAME}|beside-services): (?:(?:line )?\d+: |exec: )+"
_NO_PROGRAM = rf"{_NOT_STARTED}|\S*env: .*: No such file or directory$"
_NOT_EXECUTED = (126, 127)
_OUTPUT_BYTES_MAX = 2000


def unstarted_service(spec: AttemptSpec, paths: AttemptPaths, ending: Ending) -> Failure | None:
    """However the attempt was ended, its agent had no part in that if the services were not ready yet."""
    if ending.limit == "stopped" or not paths.services_marker.exists():
        return None
    if spec.prompted and read_tail(paths.log, _OUTPUT_BYTES_MAX):
        return None
    said = read_tail(paths.error_log if spec.prompted else paths.log, _OUTPUT_BYTES_MAX).strip().rpartition("\n")[2]
    detail = f"the services did not start, since {ending.excess}" if ending.excess else said
    return Failure(cause=Cause.NO_SERVICE, detail=detail or "the services were ended before they had started")


def false_start(spec: AttemptSpec, paths: AttemptPaths, ending: Ending) -> Failure | None:
    """A `run` step's own program is part of the step, so a missing one stays the step's failure."""
    if ending.error:
        program = (spec.command or [spec.agent])[0].rpartition("/")[2]
        named = spec.prompted and ending.error.endswith(f"{program}'")
        return Failure(cause=Cause.NO_PROGRAM, detail=ending.error) if named else None
    if ending.limit or ending.code not in (1, *_NOT_EXECUTED) or not (spec.prompted or spec.sandbox != "off"):
        return None
    output = read_tail(paths.log, _OUTPUT_BYTES_MAX).strip()
    if spec.prompted and output:
        return None
    said = read_tail(paths.error_log, _OUTPUT_BYTES_MAX).strip() if spec.prompted else output
    # A plain agent may be a script, which also exits 127 for a mistake on its tenth line.
    if re.match(_NO_PROGRAM, said) or (spec.agent != "command" and ending.code in _NOT_EXECUTED):
        detail = re.sub(_NOT_STARTED, "", said.rpartition("\n")[2]) or f"exit {ending.code}"
        return Failure(cause=Cause.NO_PROGRAM, detail=detail) if spec.prompted else None
    return (
        Failure(cause=Cause.NO_SANDBOX, detail=said) if spec.sandbox != "off" and said.startswith("bwrap: ") else None
    )
