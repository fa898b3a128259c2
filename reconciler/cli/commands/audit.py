"""List the commits that tasks have landed, and who let them. Exits 1 if the ledger contradicts the target."""

import argparse
from datetime import datetime

from reconciler.cli.output import Span, at_work, columns, complain, print_json, say
from reconciler.cli.session import open_workspace
from reconciler.config.guards.text import one_line
from reconciler.config.zones import zone_named
from reconciler.merge.handlers.audit import AuditedCommit, landings


def positive(text: str) -> int:
    if not 0 < (number := int(text)) < 2**31:
        raise ValueError(text)
    return number


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", type=positive, default=1000, metavar="N", help="look at the newest N; default: 1000")


def _standing(landing: AuditedCommit) -> Span:
    if landing.problem:
        return landing.problem, "red"
    if not landing.has_trailers:
        return "on the target, without its trailers", "yellow"
    if landing.squashed:
        return "squashed with other commits", "yellow"
    return ("agrees with the ledger", "green") if landing.recorded else ("not in this ledger", "yellow")


def _subject(landing: AuditedCommit) -> str:
    remarks = [f"{each.by} widened its scope by {one_line(', '.join(each.paths), 300)}" for each in landing.widened]
    if landing.finished_by:
        remarks.append(f"finished by {landing.finished_by}")
    if landing.rewritten_from:
        remarks.append(f"rewritten from {landing.rewritten_from[:12]}")
    if landing.reverts:
        remarks.append(f"reverts {landing.reverts[:12]}")
    if landing.reverted_by:
        remarks.append(f"reverted by {landing.reverted_by[:12]}")
    return f"{landing.subject} ({'; '.join(remarks)})" if remarks else landing.subject


def run(args: argparse.Namespace) -> int:
    with open_workspace(args) as reconciler, at_work("Comparing the ledger with the target"):
        found, troubles = landings(reconciler.context, args.n)
        zone = zone_named(reconciler.spec.settings.timezone)
    if args.json:
        print_json({"landings": found})
    elif found:
        columns(
            [
                (each.commit[:12], "yellow"),
                (f"{datetime.fromisoformat(each.at).astimezone(zone):%Y-%m-%d %H:%M}", "dim"),
                *filter(None, [each.repository]),
                (each.task, "bold"),
                f"scope {each.scope_hash[:12]}",
                each.approver,
                _standing(each),
                _subject(each),
            ]
            for each in found
        )
    elif not troubles:
        say("No task has landed a commit yet.")
    for trouble in troubles:
        complain(trouble)
    return 1 if troubles or any(each.problem for each in found) else 0
