"""Whether the ledger and the pipelines can be read, and nothing is stuck."""

from collections.abc import Iterator

from reconciler.cli.doctor import Diagnosis
from reconciler.cli.doctor.notices import LINK_KINDS
from reconciler.engine.reconciler import Reconciler
from reconciler.guards.text import count
from reconciler.model.workspace import Problem


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    files = reconciler.spec.files
    if broken := [file.file for file in files if not file.valid]:
        yield Diagnosis("pipelines", "error", f"cannot be used: {', '.join(broken)}", "`reconcile validate` says why")
    else:
        yield Diagnosis("pipelines", "ok", count(len(files), "valid pipeline"))
    for problem in reconciler.look().records.of(Problem):
        if problem.subject_kind in LINK_KINDS:
            continue
        detail = f"{problem.subject_kind} {problem.subject} cannot go on: {problem.reason}"
        yield Diagnosis("state", "warning", detail, "remove that cause; every tick tries again")
