"""Check the set-up, and give the fix for whatever is wrong. Exits 1 if something is broken."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from reconciler.cli.doctor import (
    Diagnosis,
    agents,
    forge,
    integrations,
    machine,
    notices,
    permissions,
    repository,
    sight,
    strict,
    trial,
    upgrade,
    workspace,
)
from reconciler.cli.output import Span, columns, print_json
from reconciler.cli.session import open_workspace
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused

_CHECKS: dict[str, Callable[[Reconciler], Iterable[Diagnosis]]] = {
    "agents": agents.check,
    "cokacdir": integrations.check_cokacdir,
    "dashboard": workspace.check_dashboard,
    "forge": forge.check,
    "machine": machine.check,
    "notices": notices.check,
    "permissions": permissions.check,
    "repository": repository.check,
    "strict": strict.check,
    "task_timers": integrations.check_task_timers,
    "teams": workspace.check_teams,
    "temporal": integrations.check_temporal,
    "ticks": workspace.check_ticks,
    "upgrade": upgrade.check,
    "workspace": workspace.check_workspace,
}
_STYLES = {"ok": "green", "warning": "yellow", "error": "red"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trial", action="store_true", help="also run setup and verify on the tip, as a task would")
    parser.add_argument(
        "--sandbox-only", action="store_true", help="with --trial: if tests skip, do not try them outside the sandbox"
    )
    parser.add_argument("--sandbox", metavar="TEAM", help="only list the files that this team's agent sees")


def _diagnose(reconciler: Reconciler, args: argparse.Namespace) -> Iterator[Diagnosis]:
    told = set[str]()  # Every check that reads the ledger meets the same trouble with it.
    trials = {"trial": partial(trial.check, may_leave_sandbox=not args.sandbox_only)} if args.trial else {}
    for name, check in (_CHECKS | trials).items():
        try:
            yield from check(reconciler)
        except (Refused, OSError) as error:
            if str(error) not in told:
                told.add(str(error))
                yield Diagnosis(name, "error", str(error))


def _print_sandbox(args: argparse.Namespace) -> int:
    with open_workspace(args) as reconciler:
        seen = sight.paths_seen(reconciler.context, args.sandbox)
    if args.json:
        print_json({"paths": seen})
    else:
        columns([[each["access"], each["path"]] for each in seen])
    return 0


def run(args: argparse.Namespace) -> int:
    if args.sandbox:
        return _print_sandbox(args)
    with open_workspace(args) as reconciler:
        diagnoses = list(_diagnose(reconciler, args))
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
