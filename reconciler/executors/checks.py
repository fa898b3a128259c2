"""A gate's check."""

import subprocess

from reconciler.agents.environment import without_our_secrets
from reconciler.errors import Refused
from reconciler.files import read_tail
from reconciler.jobs.site import Site
from reconciler.records.effects import Check


def check(site: Site, job: Check) -> None:
    try:
        code = subprocess.call(job.argv, env=without_our_secrets(site), stdin=subprocess.DEVNULL)
    except OSError as error:
        raise Refused(f"could not be started: {error.strerror}") from None
    if code:
        last_line = read_tail(site.layout.log(job.key), 1000).strip().rpartition("\n")[2]
        raise Refused(f"exited {code}" + (f": {last_line}" if last_line else ""))
