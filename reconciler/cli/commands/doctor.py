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
from reconciler.config.repositories import key_of, label_of, repositories_in_use
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.store.context import Context


def _for_each_repository(
    check: Callable[[Context], Iterable[Diagnosis]], reconciler: Reconciler
) -> Iterator[Diagnosis]:
    """One repository's trouble does not keep the others from being looked at."""
    settings = reconciler.context.settings
    if not settings.repositories:
        yield from check(reconciler.context)
        return
    for name in repositories_in_use(settings):
        label = label_of(settings, name)
        try:
            for found in check(reconciler.context.about(name)):
                fix = found.fix.replace(" repository.", f" {'.'.join(key_of(name))}.")
                yield Diagnosis(f"{found.name} {label}", found.status, found.detail, fix)
        except (Refused, OSError) as error:
            yield Diagnosis(f"repository {label}", "error", str(error))


_CHECKS: dict[str, Callable[[Reconciler], Iterable[Diagnosis]]] = {
    "agents": agents.check,
    "cokacdir": integrations.check_cokacdir,
    "dashboard": workspace.check_dashboard,
    "forge": partial(_for_each_repository, forge.check),
    "machine": machine.check,
    "notices": notices.check,
    "permissions": permissions.check,
    "repository": partial(_for_each_repository, repository.check),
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
    trying = partial(_for_each_repository, partial(trial.check, may_leave_sandbox=not args.sandbox_only))
    trials = {"trial": trying} if args.trial else {}
    if args.trial:
        trial.drop_earlier_logs(reconciler.context)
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
