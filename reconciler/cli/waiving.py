"""The `--waive` option, which only an approver may use."""

import argparse

from reconciler.guards.waivers import parse_waivers
from reconciler.jobs.approvers import current_approver
from reconciler.jobs.site import Site


def add_waive_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--waive", action="append", default=[], metavar="RULE=REASON", help="overrule a guard")


def waivers_given(args: argparse.Namespace, site: Site) -> dict[str, str]:
    if args.waive:
        current_approver(site)
    return parse_waivers(args.waive)
