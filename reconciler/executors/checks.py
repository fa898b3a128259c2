"""A gate's check."""

from reconciler.agents.environment import without_our_secrets
from reconciler.jobs.launcher import Launch
from reconciler.jobs.site import Site
from reconciler.records.effects import Check


def launch_of(site: Site, job: Check) -> Launch:
    return Launch(
        argv=list(job.argv),
        cwd=str(site.layout.root),
        env=without_our_secrets(site),
        timeout_s=job.timeout_s,
        stdout=str(site.layout.log(job.key)),
    )
