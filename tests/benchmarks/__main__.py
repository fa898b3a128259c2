"""Usage: python -m tests.benchmarks [NAME...]"""

import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import (
    agent_costs,
    at_rest,
    backlog,
    beside_peers,
    check_runs,
    crowded,
    dashboard,
    findings,
    landing,
    large_file,
    large_project,
    merge_queue,
    remote,
    step_cost,
    strict_sandbox,
    verdicts,
    whole_job,
)

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        whole_job.whole_job,
        whole_job.beside_bernstein,
        check_runs.honest_change,
        check_runs.quiet_check,
        backlog.dry_run,
        beside_peers.peers,
        step_cost.syncs,
        step_cost.handover,
        step_cost.steps,
        step_cost.scale,
        at_rest.idle,
        at_rest.live,
        at_rest.watching,
        at_rest.endurance,
        remote.remote,
        agent_costs.tool_hook,
        agent_costs.prompt_hook,
        agent_costs.metering,
        strict_sandbox.strict,
        findings.findings,
        findings.findings_cost,
        verdicts.verdicts,
        # Last, since they make or delete so many files.
        merge_queue.merge_queue,
        merge_queue.long_queue,
        landing.landing,
        large_file.large_file,
        backlog.tickets,
        at_rest.history,
        dashboard.dashboard,
        large_project.large_project,
        crowded.crowded,
    )
}


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}")
    load = os.getloadavg()[0]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, load {load:.1f}")
    # Nothing is deleted until the end: ext4 makes new files slowly for minutes after many have been deleted.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder  # The clones go with the rest.
        for name in names or BENCHMARKS:
            for figure in BENCHMARKS[name](lambda: Path(tempfile.mkdtemp(dir=folder))):
                print(figure, flush=True)


main(sys.argv[1:])
