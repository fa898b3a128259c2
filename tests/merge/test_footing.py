"""Tickets that start on top of a change which waits for a person, with real git."""

from pathlib import Path

import pytest

from reconciler.checks.model.baseline import CheckBaseline
from tests.support.crashing import THOROUGH, killed_at

_CHECK = ["sh", "-c", "! grep -q bad src/a"]


def _chain(project, policies=("manual", "manual", "auto"), **repository):
    """Each ticket needs the file of the one before it."""
    project.ws.configure(repository={"stack": 3, "verify": [_CHECK]} | repository)
    scripts = ("echo a$RECONCILE_ATTEMPT > src/a; echo Wrote a.", "cp src/a src/b", "cp src/b src/c")
    for name, script, policy, before in zip("abc", scripts, policies, ("", "a", "b"), strict=True):
        file = project.task_file(name, script, policy)
        project.ws.cli("dispatch", file, "--team", "dev", "--queue", *(["--after", before] if before else []))
    project.ws.settle()


def _states(ws):
    return [ws.state(name) for name in "abc"]


@pytest.mark.sampled(0)
@pytest.mark.parametrize("queue", [{}, {"parallel": 2, "batch": 3}], ids=str)
def test_a_chain_is_made_overnight_and_lands_in_order_with_one_command(project, ws, queue):
    _chain(project, queue=queue)

    assert (_states(ws), project.landings()) == (["awaiting_approval", "awaiting_approval", "awaiting_dependency"], [])
    assert "Wrote a." in project.prompt(1, "b")
    digest = ws.cli("digest").out
    assert "On top of it, in order: b (awaiting approval), c (awaiting dependency)" in digest
    assert "`reconcile approve a b` approves them in one go" in digest
    project.commit({"src/theirs": "by a person"})
    assert "nothing was changed" in ws.cli("approve", "a", "typo", code=1).err
    ws.cli("approve", "b")
    ws.settle()
    assert project.landings() == []
    ws.cli("approve", "a")
    ws.settle()
    assert project.landings() == ["c", "b", "a"]
    assert project.git("log", "-3", "--format=", "--name-only").split() == ["src/c", "src/b", "src/a"]
    assert project.leftovers() == []


def test_a_revised_base_has_them_checked_again_and_a_rejected_one_lands_nowhere(project, ws):
    _chain(project, ("manual", "auto", "auto"))

    ws.cli("revise", "a", "--note", "Once more.")
    ws.settle()
    assert _states(ws) == ["awaiting_approval", "awaiting_dependency", "awaiting_dependency"]
    assert (ws.show("c")["attempt"], ws.cli("logs", "c", "--checks").out.count("$ sh")) == (1, 2)
    assert "That cancels what comes after it: b, c." in ws.cli("reject", "a").out
    ws.settle()
    assert (_states(ws), project.landings()) == (["failed", "cancelled", "cancelled"], [])
    assert "made on top of a, which was rejected" in ws.show("b")["reason"]
    ws.cli("retry", "b", "--checks-only")
    ws.settle()
    assert (project.read("src/b"), project.read("src/a")) == ("a1", None)


def test_what_was_taken_out_of_the_base_does_not_come_back_unasked(project, ws):
    ws.configure(repository={"stack": 1})
    first = "if [ $RECONCILE_ATTEMPT = 1 ]; then seq 9 > src/new; else rm src/new; fi; echo a > src/a"
    project.run(first, "manual", name="a")
    ws.cli("dispatch", project.task_file("b", "sed -i s/9/b/ src/new"), "--team", "dev", "--after", "a")
    ws.settle()
    assert (Path(ws.json("take", "b")["workdir"]) / "src/a").exists()
    ws.cli("retry", "b")
    ws.settle()

    ws.cli("revise", "a", "--note", "Drop src/new.")
    ws.settle()
    ws.cli("approve", "a")

    assert "may hold parts of that change" in project.settled("b")["reason"]
    assert project.read("src/new") is None


def test_a_red_target_costs_a_stacked_ticket_no_attempt(planner):
    planner.configure(repository={"stack": 1, "verify": [["test"]]})
    planner.dispatch("a", "manual")
    planner.dispatch("b", after=("a",))
    for name, failure in (("a", None), ("b", "`test` exited 1")):
        planner.work(name)
        planner.integrate(name)
        planner.verify(name, failure)

    assert [job.commit for job in planner.owed if isinstance(job, CheckBaseline)] == [None]
    assert planner.task("b").round.failures == 0


@pytest.mark.sampled
@pytest.mark.parametrize("queue", [{}, {"parallel": 2, "batch": 3}], ids=str)
@pytest.mark.parametrize("decision", ["approve", "revise", "reject", "revert"])
def test_a_decision_on_the_base_takes_effect_once_through_kills(project, ws, queue, decision):
    _chain(project, queue=queue)
    steps = {"approve": ["approve a b"], "revise": ["revise a --note More", "approve a b"], "reject": ["reject a"]}

    for command in steps.get(decision, ["approve a", "revert a"]):
        ws.cli(*command.split())
        point = 0
        while killed_at(point, ws.settle):
            point += 1 if THOROUGH else 5

    landed = {"reject": [], "revert": ["a.revert", "a"]}.get(decision, ["c", "b", "a"])
    assert (project.landings(), ws.show("b")["attempt"]) == (landed, 1)


def test_no_more_than_stack_allows_and_no_other_repository_starts_early(planner):
    planner.configure(repository={"stack": 1}, repositories={"app": {"path": "../app", "stack": 3}})
    planner.dispatch("a", "manual")
    planner.dispatch("b", "manual", after=("a",))
    planner.dispatch("c", after=("b",))
    planner.dispatch("elsewhere", after=("a",), repository="app")
    planner.dispatch("unscoped", None, after=("a",))

    for name in "ab":
        planner.work(name)
        planner.integrate(name)

    assert [planner.state(name) for name in ("b", "c", "elsewhere", "unscoped")] == [
        "awaiting_approval",
        *["queued"] * 3,
    ]
