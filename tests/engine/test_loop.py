from contextlib import closing

from reconciler.engine import loop
from reconciler.engine.reconciler import Reconciler
from reconciler.process import claims
from reconciler.process.launcher import Launch, Launcher


def test_the_end_of_a_job_that_another_process_has_launched_ends_the_sleep(ws):
    with Reconciler(ws.root) as watching, closing(Launcher()) as other:
        files, job = loop._signatures(watching), watching.context.job("t@1")
        other.launch(job, Launch(argv=["true"], cwd="/", env={}, timeout_s=60, stdout=str(ws / "state/logs/t@1.log")))

        loop._sleep(watching, 3600, files)

        assert claims.probe(job).phase == "ended"
