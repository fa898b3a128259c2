"""What one ticket costs in a long backlog, beside a short one: from `dispatch DIR` to the last landing."""

from reconciler.engine.reconciler import Reconciler
from reconciler.people.controllers.decisions import Pause
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.request import Actor, Role
from tests.benchmarks.measuring import RECONCILE, Figure, interleaved, timed, timed_with_jobs
from tests.support.tickets import backlog_project
from tests.support.workspace import Workspace

SHORT, LONG = 200, 2000
# A repository that grew with the backlog would make every clone dearer. So each ticket rewrites the file of the one
# 50 before it, on which it depends.
_AGENT = """echo $RECONCILE_TASK > src/done/$(($(sed -n 's/^Number: //p') % 50))"""


def tickets(new_folder):
    def each_of(size):
        project, _ = backlog_project(Workspace(new_folder() / "workspace"), size, _AGENT)
        taken = timed_with_jobs([RECONCILE, "dispatch", project.out / "tickets", "--wait"], project.root)
        assert len(project.landings()) == size
        return taken.seconds / size, taken.cpu_seconds / size

    for what, short, long in zip(("elapsed", "CPU"), each_of(SHORT), each_of(LONG), strict=True):
        detail = f"{long:.3f} s / {short:.3f} s"
        yield Figure(f"A ticket among {LONG:,} / among {SHORT}, {what} time", long / short, "x", 1.5, detail)


def dry_run(new_folder):
    """All of the backlog is queued, and the preview follows every ticket to its landing."""

    def queued(size):
        project, _ = backlog_project(Workspace(new_folder() / "workspace"), size)
        project.ws.configure(repository={"verify": [["true"]]})
        project.ws.cli("pause")
        project.ws.cli("dispatch", project.out / "tickets")
        with Reconciler(project.root) as reconciler:  # `resume` would start the work.
            reconciler.submit(Submission(Actor("benchmark", Role.APPROVER), Pause(paused=False)))
        assert sum(move["to"] == "done" for move in project.ws.json("--dry-run")["then"]) == size
        return lambda: timed([RECONCILE, "--dry-run"], project.root)

    short, long = (sample.cpu_seconds for sample in interleaved(2, short=queued(SHORT), long=queued(LONG)).values())
    yield Figure(f"--dry-run with {LONG:,} tickets, CPU time", long, "s", 5)
    yield Figure(f"The same for each ticket / with {SHORT}", (long / LONG) / (short / SHORT), "x", 1.2)
