"""What needs a person, and what takes it off that list."""

import pytest

from reconciler.checks.model.evidence import Comparison, Diffstat
from reconciler.config.compiled import StepRule
from reconciler.core.wording import standing
from reconciler.errors import Refused
from reconciler.merge.model.jobs import Shelve, Shelved, Snapshot, Snapshotted
from reconciler.people.controllers.attention import needs_you
from reconciler.people.controllers.decisions import Cancel, Dismiss
from reconciler.people.controllers.notifications.digest_text import pages, part
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.report import Report
from tests.support.planner import task_spec


@pytest.fixture(autouse=True)
def _one_attempt(planner):
    planner.configure(limits={"attempts_per_step": 1, "task_tokens": 1000})


def listed(planner):
    return [(need.kind, need.id) for need in needs_you(planner.world())]


def failed(planner, cause="error_crash"):
    planner.dispatch(policy=None)
    planner.end_attempt(cause=cause)


@pytest.mark.parametrize(("cause", "kind"), [("error_crash", "failure"), ("displaced", "escalation")])
def test_a_bad_ending_needs_a_person_until_it_is_dismissed(planner, cause, kind):
    failed(planner, cause)
    planner.now += 90 * 86400
    planner.settle()
    state = planner.state()
    assert listed(planner) == [(kind, "t")]

    assert planner.submit(Dismiss("t")) == "Dismissed t."
    assert (listed(planner), planner.state()) == ([], state)
    assert "needs nobody" in planner.submit(Dismiss("t"))


@pytest.mark.parametrize("cause", ["error_crash", "displaced"])
def test_a_stale_dismissal_stops_nothing_and_hides_no_later_failure(planner, cause):
    failed(planner, cause)
    seen = needs_you(planner.world())[0].fingerprint
    planner.submit(Retry("t"), by="another")
    assert listed(planner) == []
    with pytest.raises(Refused, match="has changed since"):
        planner.submit(Dismiss("t"), fingerprint=seen)
    assert planner.task().cancellation is None

    planner.end_attempt(cause=cause)
    with pytest.raises(Refused, match="has changed since"):
        planner.submit(Dismiss("t"), fingerprint=seen)
    assert len(listed(planner)) == 1


def test_a_retry_that_succeeds_or_is_cancelled_leaves_nothing_to_dismiss(planner):
    failed(planner)
    planner.submit(Retry("t"))
    planner.submit(Cancel("t"))
    planner.end_attempt()
    assert planner.task().final
    assert listed(planner) == []


def test_a_failed_step_is_listed_at_once_and_its_run_dismisses_all_of_them(planner):
    planner.start_run(*(StepRule(id=name, team="a", spec=task_spec(None, token_estimate=10)) for name in "abc"))
    for name in "ab":
        planner.end_attempt(f"p-1.{name}", "error_crash")
    assert listed(planner) == [("failure", "p-1.a"), ("failure", "p-1.b")]
    planner.submit(Dismiss("p-1"))
    assert listed(planner) == []
    assert not planner.task("p-1.c").outcome


def test_a_rejection_is_no_failure(ws):
    ws.pipeline({"id": "a", "target_team": "script", "run": ["true"]}, gates=[{"id": "ok", "approval": "each_run"}])
    ws.cli("run", "p")
    said = ws.cli("reject", "p-1.ok", "--note", "not today").out
    digest = ws.json("digest")
    assert ws.state("p-1") == "failed"
    assert (digest["needs_you"], digest["failed"], ws.notices("failure")) == ([], [], [])
    assert [item["id"] for item in digest["rejected"]] == ["p-1"]
    assert "Needs you" not in ws.cli("status").out
    assert "p-1  rejected" in ws.cli("status").out
    assert "Rejected p-1.ok" in said


def test_a_gate_whose_check_fails_needs_a_person(ws):
    ws.pipeline({"id": "a", "target_team": "script", "run": ["true"]}, gates=[{"id": "ok", "check": ["false"]}])
    ws.cli("run", "p", "--wait", code=1)
    assert [need["id"] for need in ws.json("status")["needs_you"]] == ["p-1.ok"]
    assert [item["id"] for item in ws.json("digest")["failed"]] == ["p-1"]
    ws.cli("dismiss", "p-1")
    assert ws.json("status")["needs_you"] == []


def test_a_run_that_fails_at_a_step_is_one_failure_in_the_report(ws):
    ws.configure(limits={"attempts_per_step": 1})
    ws.pipeline({"id": "a.b", "target_team": "script", "run": ["false"]})
    ws.cli("run", "p", "--wait", code=1)
    assert [item["id"] for item in ws.json("digest")["failed"]] == ["p-1.a.b"]


def test_without_a_summary_the_evidence_is_the_agents_final_message(planner):
    planner.dispatch()
    planner.end_attempt(message="그 함수는\n이미 없습니다.")
    planner.end_job(Snapshot, Snapshotted(comparison=Comparison(tree="tip", diffstat=Diffstat())))
    planner.end_job(Shelve, Shelved())
    (need,) = needs_you(planner.world())
    assert need.headline.startswith("it changed nothing")
    assert need.evidence == ("Its agent says: 그 함수는 이미 없습니다.",)


def test_an_agent_cannot_pass_its_failure_off_as_a_rejection(planner):
    planner.dispatch(policy=None)
    planner.end_attempt(report=Report(status="failed", summary="rejected by me"))
    assert standing(planner.task()) == "failed"
    assert listed(planner) == [("failure", "t")]


def test_a_long_report_is_split_between_items_and_loses_none():
    items = [[f"작업 {number}", "x" * 200] for number in range(60)]
    text = f"Digest\n\n{part('Landed', items[:30], None)}\n\n{part('Failed', items[30:], None)}"
    pieces = pages(text, 1000)
    assert all(len(piece) <= 1000 and not piece.endswith("):") and piece[0] != " " for piece in pieces)
    assert " ".join(pieces).split() == text.split()
    assert part("Landed", items, 500).endswith("- and 58 more")


def test_a_gate_says_what_its_approval_would_run(ws):
    gate = {"id": "ok", "approval": "each_run", "description": "Read the notes."}
    ws.pipeline({"id": "publish", "target_team": "script", "run": ["make", "publish", "{{ run.id }}"]}, gates=[gate])
    ws.cli("run", "p")
    [need] = ws.json("status")["needs_you"]
    assert need["evidence"] == ["Read the notes.", "Steps behind it: publish (make publish 'p-1')"]
