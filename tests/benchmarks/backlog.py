"""What one ticket costs in a long backlog, beside a short one: from `dispatch DIR` to the last landing."""

from tests.benchmarks.measuring import RECONCILE, Sample, ratio, timed
from tests.support.tickets import backlog_project
from tests.support.workspace import Workspace

SHORT, LONG = 200, 2000
# A repository that grew with the backlog would make every clone dearer. So each ticket rewrites the file of the one
# 50 before it, on which it depends.
_AGENT = """echo $RECONCILE_TASK > src/done/$(($(sed -n 's/^Number: //p') % 50))"""


def tickets(new_folder):
    def each_of(size):
        project, _ = backlog_project(Workspace(new_folder() / "workspace"), size, _AGENT)
        sample = timed([RECONCILE, "dispatch", project.out / "tickets", "--wait"], project.root)
        assert len(project.landings()) == size
        return Sample(sample.seconds / size, sample.megabytes)

    before, long, after = each_of(SHORT), each_of(LONG), each_of(SHORT)
    short = Sample((before.seconds + after.seconds) / 2, before.megabytes)
    yield ratio(f"A ticket among {LONG:,} / among {SHORT}", long, short, 1.5)
