"""Check the set-up, and give the fix for whatever is wrong. Exits 1 if something is broken."""

import argparse
import importlib
import pkgutil
from collections.abc import Iterator

from reconciler.cli import doctor
from reconciler.cli.doctor import Diagnosis
from reconciler.cli.output import Span, columns, print_json
from reconciler.cli.session import open_workspace
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused

_STYLES = {"ok": "green", "warning": "yellow", "error": "red"}


def _diagnose(reconciler: Reconciler) -> Iterator[Diagnosis]:
    for module in pkgutil.iter_modules(doctor.__path__):
        try:
            yield from importlib.import_module(f"{doctor.__name__}.{module.name}").check(reconciler)
        except (Refused, OSError) as error:
            yield Diagnosis(module.name, "error", str(error))


def run(args: argparse.Namespace) -> int:
    with open_workspace(args) as reconciler:
        diagnoses = list(_diagnose(reconciler))
    if args.json:
        print_json({"checks": diagnoses})
    else:
        rows: list[list[Span]] = []
        for found in diagnoses:
            rows.append([(found.status, _STYLES[found.status]), (found.name, "bold"), found.detail])
            if found.fix:
                rows.append(["", "", f"Fix: {found.fix}"])
        columns(rows)
    return 1 if any(found.status == "error" for found in diagnoses) else 0
