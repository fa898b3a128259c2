"""An examined task that a stronger team finishes, with the reconciler killed all along its way."""

from tests.support.crashing import THOROUGH, killed_at
from tests.support.project import Project

_START = 'echo "$RECONCILE_TASK $RECONCILE_ATTEMPT" >> "$0/starts"'


def test_each_agent_starts_once_and_the_change_lands_confirmed(ws):
    project = Project(ws, {"src/b.txt": "b\n", "tests/test.sh": "true\n"})
    project.team("dev", f"{_START}; exit 1", stronger="strong")
    project.team("strong", f"{_START}; echo mended > src/b.txt")
    project.team("tester", f"{_START}; echo 'grep -q mended src/b.txt' > tests/test.sh")
    ws.configure(repository={"verify": [["sh", "tests/test.sh"]], "examiner": {"team": "tester"}})
    project.start("true", "tiered", attempts=1)

    kills = point = 0
    while killed_at(point, ws.settle):
        kills, point = kills + 1, point + (1 if THOROUGH else 4)

    assert kills > 2
    assert sorted((project.out / "starts").read_text().splitlines()) == ["t 1", "t 2", "t.examiner 1"]
    assert (project.landings(), ws.show("t")["evidence"]["level"], project.leftovers()) == (["t"], "confirmed", [])
