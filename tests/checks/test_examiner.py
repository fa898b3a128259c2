"""The examiner: its policy on the planner, and its tests with real git and the real pytest."""

import sys

import pytest
from starlette.testclient import TestClient

from reconciler.api.shared import SharedReconciler
from reconciler.checks.handlers.paper import ExamFile, lay_over
from reconciler.checks.model.evidence import TestEvidence
from reconciler.checks.model.exam import ExamResult
from reconciler.checks.model.jobs import CheckExam, ExamChecked, Verify
from reconciler.config.compiled import Examiner
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.preparation import Prepare, Prepared
from reconciler.tasks.model.report import AttemptStatus
from reconciler.tasks.model.usage import Usage
from reconciler.web.app import make_app
from tests.support.project import Project

_FILES = {
    "src/cart.py": "def total(prices):\n    return sum(prices[1:])\n",
    "tests/test_cart.py": "from src import cart\ndef test_empty():\n    assert cart.total([]) == 0\n",
}
_SCOPE = {"paths": ["src/**", "tests/**"]}
_PYTEST = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q"]
_FIX = "sed -i 's/prices.1:./prices/' src/cart.py"
_WRITES_A_TEST = "printf 'def test_hidden():\\n    assert cart.total([3, 4]) == 7\\n' >> tests/test_cart.py"


def _start(planner, **settings):
    planner.configure(repository={"verify": [["test"]], "examiner": {"team": "b"}} | settings)
    planner.dispatch(policy="tiered")
    planner.end_job(Prepare, Prepared(base="tip"))


def _examine(planner, **found):
    planner.end_attempt("t.examiner")
    planner.end_job(CheckExam, ExamChecked(**found), "t.examiner")


def _verify(planner, verdict=None):
    planner.work(may_hold_a_test=False)
    planner.integrate()
    planner.verify(tests=TestEvidence(why_unproven="it has no test", exam=verdict and ExamResult(verdict=verdict)))


def test_it_works_beside_the_author_from_the_same_commit(planner):
    _start(planner)

    assert (planner.state(), planner.state("t.examiner")) == ("running", "starting")
    assert planner.task("t.examiner").change.base == "tip"


def test_no_snapshot_is_taken_while_the_examiner_could_read_it(planner):
    _start(planner)

    planner.end_attempt()

    assert "waits for the tests of t.examiner" in planner.waits_for("t")
    assert not [job for job in planner.owed if job.key.startswith("t@")]


@pytest.mark.parametrize(
    ("verdict", "state", "level"), [("passed", "landing", "confirmed"), ("failed", "awaiting_approval", "passing")]
)
def test_its_verdict_lands_a_change_or_asks(planner, verdict, state, level):
    _start(planner)
    _examine(planner, paper="tests")

    _verify(planner, verdict)

    assert (planner.state(), planner.task().change.level) == (state, level)


def test_a_crash_costs_the_change_nothing_and_is_said(planner):
    _start(planner)
    planner.end_attempt("t.examiner", cause="error_crash")

    _verify(planner)

    assert planner.state() == "awaiting_approval"
    assert "its examiner did not finish" in planner.task().reason.detail
    assert planner.task("t.examiner").attempt == 1


def test_it_runs_once_however_many_attempts_there_are(planner):
    _start(planner)
    _examine(planner, paper="tests")
    planner.end_attempt(cause="error_crash")

    planner.work()
    planner.integrate()

    assert planner.task("t.examiner-2") is None
    assert list(planner.job(Verify).check.exams) == ["t-merge"]


def test_a_file_that_cannot_be_loaded_goes_back_once(planner):
    _start(planner)

    for _ in range(2):
        _examine(planner, problem="it cannot be loaded", load_failure="SyntaxError")

    assert (planner.task("t.examiner").attempt, planner.task().exam.why_none) == (2, "it cannot be loaded")


def test_it_leaves_half_of_the_budget_to_the_author(planner):
    _start(planner)
    planner.end_job(Prepare, Prepared(base="tip"), "t.examiner")

    planner.statuses["t.examiner@1"] = AttemptStatus(phase="running", usage=Usage(tokens=501))
    planner.settle()

    assert (planner.state(), planner.task("t.examiner").last_attempt.stop.failure.cause) == ("running", "budget")


def test_a_task_that_ends_takes_its_examiner_along_and_a_retry_orders_another(planner):
    planner.configure(limits={"attempts_per_step": 1})
    _start(planner)
    planner.end_attempt(cause="error_crash")
    planner.finish_shelving()
    assert planner.state() == "ledgered"
    planner.finish_shelving("t.examiner")
    assert (planner.state(), planner.state("t.examiner")) == ("failed", "cancelled")

    planner.submit(Retry("t"))
    planner.end_job(Prepare, Prepared(base="tip"))

    assert planner.state("t.examiner-2") == "starting"


@pytest.mark.parametrize(
    ("fields", "team"), [({"skips_examiner": True}, None), ({"examiner": Examiner(team="a")}, "a")]
)
def test_a_task_may_choose_for_itself(planner, fields, team):
    planner.configure(repository={"verify": [["test"]], "examiner": {"team": "b"}})
    planner.dispatch(**fields)
    planner.end_job(Prepare, Prepared(base="tip"))

    assert getattr(planner.task("t.examiner"), "team", None) == team


def _project(ws, script):
    project = Project(ws, _FILES)
    project.team("tester", f'cat > "$0/prompt-$RECONCILE_TASK-$RECONCILE_ATTEMPT"; {script}')
    ws.configure(repository={"verify": [_PYTEST], "examiner": {"team": "tester"}})
    return project


def test_a_right_fix_is_confirmed_and_the_tests_stay_out_of_git(ws):
    project = _project(ws, f"{_WRITES_A_TEST}; {_FIX}; echo stray > notes.txt")

    task = project.run(f"{_FIX}; echo '# mine' >> tests/test_cart.py", "tiered", scope=_SCOPE)

    assert (task["state"], task["evidence"]["level"]) == ("done", "confirmed")
    assert "Work on t" in project.prompt(1, "t.examiner")
    assert "test_hidden" not in _all_blobs(project)
    assert "+def test_hidden" in ws.cli("diff", "t.examiner").out
    assert project.leftovers() == []


def _all_blobs(project):
    listed = project.git("cat-file", "--batch-all-objects", "--batch-check").splitlines()
    return project.git("show", *(line.split()[0] for line in listed if " blob " in line))


def test_a_wrong_fix_asks_and_revise_sends_the_test_which_then_confirms_nothing(ws):
    project = _project(ws, _WRITES_A_TEST)
    wrong = "sed -i 's/prices.1:./prices[:1]/' src/cart.py"
    script = f"if [ $RECONCILE_ATTEMPT = 1 ]; then {wrong}; else sed -i 's/prices.:1./prices/' src/cart.py; fi"

    task = project.run(script, "tiered", scope=_SCOPE)

    assert (task["state"], task["evidence"]["findings"][0]["rule"]) == ("awaiting_approval", "examiner_test_failed")
    digest = ws.cli("digest").out
    assert "assert cart.total([3, 4]) == 7" in digest
    assert "assert 3 == 7" in digest
    with SharedReconciler(ws.root) as shared, TestClient(make_app(shared, "sesame"), "http://localhost") as client:
        page = client.get("/tasks/t", headers={"Authorization": "Bearer sesame"}).text
    assert "assert cart.total([3, 4]) == 7" in page.partition('id="failed-exam"')[2]
    ws.cli("revise", "t", "--note", "The examiner is right.")
    task = project.settled()
    assert "test_hidden" not in project.prompt(1)
    assert "+def test_hidden" in project.prompt(2)
    assert (task["evidence"]["level"], task["evidence"]["findings"]) == ("passing", [])
    assert "its author has seen them" in task["evidence"]["text"]


@pytest.mark.sampled(0)
@pytest.mark.parametrize(
    ("script", "attempts", "why"),
    [
        ("echo 'def test_(' > tests/test_new.py", 2, "cannot be loaded"),
        ("echo 'def test_new(): assert True' > tests/test_new.py", 1, "pass without any change"),
        ("echo 'It is only prose.'", 1, "nothing to test (It is only prose.)"),
    ],
)
def test_an_exam_that_says_nothing_leaves_the_level(ws, script, attempts, why):
    task = _project(ws, script).run(_FIX, "tiered", scope=_SCOPE)

    assert (task["state"], task["evidence"]["level"]) == ("awaiting_approval", "passing")
    assert why in task["evidence"]["text"]
    assert ws.show("t.examiner")["attempt"] == attempts


def test_checks_that_fail_on_the_parent_anyway_confirm_nothing(ws):
    project = Project(ws, {"src/b.txt": "b\n", "tests/test.sh": "grep -q mended src/b.txt\n"})
    project.team("tester", "echo '# It tests nothing.' >> tests/test.sh")
    ws.configure(repository={"verify": [["sh", "tests/test.sh"]], "examiner": {"team": "tester"}})

    task = project.run("echo mended > src/b.txt", "tiered")

    assert (task["state"], task["evidence"]["level"]) == ("awaiting_approval", "passing")


def test_a_link_of_the_changes_does_not_lead_the_tests_out_of_the_checkout(tmp_path):
    (checkout := tmp_path / "checkout").mkdir()
    (checkout / "tests").symlink_to(tmp_path)

    lay_over({"tests/test_a.py": ExamFile(content=b"text")}, checkout)

    assert (checkout / "tests/test_a.py").read_text() == "text"
    assert not (tmp_path / "test_a.py").exists()
