"""An agent asks, or warns, and a person has the next word."""

import pytest

from reconciler.checks.model.evidence import Comparison, Diffstat
from reconciler.errors import Refused
from reconciler.merge.model.change import OnBranch
from reconciler.merge.model.jobs import Land, Shelve, Shelved, Snapshot, Snapshotted, TargetMoved
from reconciler.people.controllers.decisions import Cancel, Decide
from reconciler.people.controllers.stepping_in.questions import AnswerQuestion, closing_question
from reconciler.people.model.input_request import approval_fingerprint
from reconciler.store.reports import parse_report
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.report import Report

ASKS = Report(status="needs_input", question="Won or dollars?", options=("won", "dollars"))
NOTHING = Snapshotted(comparison=Comparison(tree="base", diffstat=Diffstat()))
A_CHANGE = Snapshotted(
    comparison=Comparison(tree="t-tree", diffstat=Diffstat(files=1)), saved=OnBranch(branch="own", commit="c")
)


def hinting(*hints):
    return Report(status="ok", summary="Won or dollars?", relay_hints=hints)


@pytest.mark.parametrize("policy", ["auto", None])
def test_a_question_holds_no_slot_spends_no_attempt_and_keeps_dependants_waiting(planner, policy):
    planner.dispatch(policy=policy)
    planner.dispatch("next", after=("t",))

    planner.end_attempt(report=ASKS)

    assert (planner.state(), planner.task().round.failures, planner.store.records.of(Attempt)) == (
        "awaiting_input",
        0,
        [],
    )
    assert planner.waits_for("next") == "waits for t, which is awaiting_input"
    assert ["Won or dollars?\n- won\n- dollars" in text for text in planner.told("question")] == [True]


def test_an_answer_is_taken_once_and_only_for_the_question_that_was_shown(planner):
    planner.dispatch()
    planner.end_attempt(report=ASKS)
    first = approval_fingerprint(planner.task())
    for request, why in ((AnswerQuestion("t", " "), "empty"), (Decide("t", True), "reconcile answer")):
        with pytest.raises(Refused, match=why):
            planner.submit(request)

    planner.submit(AnswerQuestion("t", "won"), fingerprint=first)
    with pytest.raises(Refused, match="has changed since you looked"):
        planner.submit(AnswerQuestion("t", "dollars"), by="you", fingerprint=first)
    planner.end_attempt(report=ASKS)
    with pytest.raises(Refused, match="has changed since you looked"):
        planner.submit(AnswerQuestion("t", "dollars"), by="you", fingerprint=first)

    assert [(note.by, note.question.text) for note in planner.task().notes] == [("me", "Won or dollars?")]


def test_rounds_are_bounded(planner):
    planner.dispatch(policy=None)
    for _ in range(5):
        planner.end_attempt(report=ASKS)
        planner.submit(AnswerQuestion("t", "won"))

    planner.end_attempt(report=ASKS)

    assert planner.state() == "escalated"
    assert "Won or dollars?" in planner.told("escalation")[0]


def test_a_cancelled_question_saves_the_files_so_far(planner):
    planner.dispatch()
    planner.end_attempt(report=ASKS)

    planner.submit(Cancel("t"))

    assert planner.job(Shelve).salvage


@pytest.mark.parametrize(
    ("hint", "allow_empty", "state"),
    [
        ("blocked", False, "awaiting_input"),
        ("needs_decision", False, "awaiting_input"),
        ("needs_review", False, "starting"),
        ("blocked", True, "shelving"),
    ],
)
def test_a_stuck_agent_that_had_to_change_something_is_asking(planner, hint, allow_empty, state):
    planner.dispatch(allow_empty=allow_empty)
    planner.end_attempt(report=hinting(hint))

    planner.end_job(Snapshot, NOTHING)

    assert (planner.state(), len(planner.told("relay"))) == (state, state == "awaiting_input")


@pytest.mark.parametrize(
    ("written", "policy", "state"),
    [
        (b'{"status": "failed", "summary": "Which?", "relay_hints": {"blocked": true}}', "auto", "awaiting_input"),
        (b'{"status": "failed", "summary": "Which?", "relay_hints": {"blocked": true}}', None, "starting"),
        (b'{"status": "failed", "summary": "Which?"}', "auto", "starting"),
        (b'{"status": "blocked", "summary": "Which?"}', "auto", "awaiting_input"),
    ],
)
def test_an_agent_that_gives_up_for_want_of_a_person_is_not_run_again_unanswered(planner, written, policy, state):
    planner.dispatch(policy=policy)

    planner.end_attempt(report=parse_report(written))

    assert (planner.state(), planner.task().round.failures) == (state, int(state == "starting"))


def test_the_answer_lifts_the_hold_that_the_question_was(planner):
    planner.dispatch()
    planner.end_attempt(report=hinting("blocked"))
    planner.end_job(Snapshot, NOTHING)

    planner.submit(AnswerQuestion("t", "won"))
    planner.work()

    assert (planner.state(), len(planner.told("relay"))) == ("landing", 1)


@pytest.mark.parametrize("policy", ["auto", "tiered"])
@pytest.mark.parametrize("hint", ["needs_review", "blocked", "needs_decision", "critical_finding"])
def test_an_agents_own_warning_holds_its_change_and_wakes_the_coordinator_once(planner, hint, policy):
    planner.dispatch(policy=policy)
    planner.end_attempt(report=hinting(hint))
    planner.end_job(Snapshot, A_CHANGE)
    planner.integrate()
    assert (planner.state(), hint in planner.waits_for("t"), len(planner.told("relay"))) == (
        "awaiting_approval",
        True,
        1,
    )

    planner.submit(Decide("t", True))
    planner.integrate()
    planner.end_job(Land, TargetMoved(commit="c"))
    planner.end_job(Shelve, Shelved())

    assert (planner.state(), len(planner.told("relay"))) == ("done", 1)


def test_a_warning_outlasts_an_attempt_that_omits_it(planner):
    planner.dispatch(verify=(("test",),))
    planner.end_attempt(report=hinting("critical_finding"))
    planner.end_job(Snapshot, Snapshotted(comparison=A_CHANGE.comparison, saved=A_CHANGE.saved, unresolved=("a",)))

    planner.work()
    planner.integrate()
    planner.verify()

    assert (planner.state(), "critical_finding" in planner.waits_for("t")) == ("awaiting_approval", True)


def test_a_warning_outlasts_the_failure_of_the_attempt_that_gave_it(planner):
    planner.dispatch(verify=(("test",),))
    planner.end_attempt(report=Report(status="failed", summary="A key leaks.", relay_hints=("critical_finding",)))

    planner.work()
    planner.integrate()
    planner.verify()

    assert planner.state() == "awaiting_approval"
    assert "critical_finding: A key leaks." in planner.waits_for("t")


def test_the_notice_shows_a_question_that_an_agent_merely_ends_on(planner):
    planner.dispatch(policy=None)

    planner.end_attempt(message="I read the code. " * 200 + "\n\nShall I use won, or dollars?")

    assert planner.told("completion")[0].endswith("It ended on a question: Shall I use won, or dollars?")


@pytest.mark.parametrize(
    ("message", "question"),
    [
        ("Done.\n\n원화로 할까요\uff1f", "원화로 할까요\uff1f"),
        ("Done.\n\n**Which one?**\n\n1. won\n2. dollars", "**Which one?** 1. won 2. dollars"),
        ("Why? Because.\n\nFirst.\n\nSecond.", ""),
        ("It now fetches /prices?currency=won.", ""),
    ],
)
def test_what_counts_as_ending_on_a_question(message, question):
    assert closing_question(message) == question
