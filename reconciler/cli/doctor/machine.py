"""Whether this machine and this Python can run work at all."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from reconciler.cli.doctor import Diagnosis
from reconciler.engine.reconciler import Reconciler
from reconciler.process import claims, linux
from reconciler.process.launcher import Launch, Launcher

_TRIAL_S = 10


def _why_no_command_runs() -> str | None:
    """Try one command under a supervisor, as any attempt is run, since builds of Python differ in what they can do."""
    try:
        os.close(linux.open_process(os.getpid()))
    except OSError as error:
        return f"pidfd_open fails ({error.strerror}), so nothing could be stopped"
    with tempfile.TemporaryDirectory(prefix="reconcile-doctor-") as folder, closing(Launcher()) as launcher:
        job, argv = Path(folder, "jobs/trial"), [sys.executable, "-S", "-c", ""]
        launcher.launch(job, Launch(argv=argv, cwd=folder, env={}, timeout_s=_TRIAL_S, stdout=f"{folder}/log"))
        launcher.wait(_TRIAL_S)
        ending = claims.probe(job).ending
    if ending is None:
        return "the supervisor gave no answer"
    return None if ending.code == 0 else ending.error or f"it exited {ending.code}"


def check(_: Reconciler) -> Iterator[Diagnosis]:
    if why := _why_no_command_runs():
        fix = "use Linux 5.3 or newer, and a container profile that allows pidfd_open; or try another build of Python"
        yield Diagnosis("processes", "error", f"a trial command did not run: {why}", fix)
    else:
        yield Diagnosis("processes", "ok", "a trial command ran under a supervisor")
