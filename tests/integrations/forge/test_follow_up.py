"""What a pull request's checks, reviews and ending do to its task."""

import pytest

from reconciler.integrations.forge.github import GitHub


def notes(planner):
    return [planner.texts[note.text_digest] for note in planner.task("issue-1").notes]


def rounds(planner):
    planner.poll()
    return planner.task("issue-1").pull_request.rounds


@pytest.mark.parametrize(("on_target", "expected"), [(None, 1), (True, 1), (False, 0)])
def test_a_failed_check_is_the_agents_unless_the_target_fails_it_too(planner, forge, on_target, expected):
    forge.check(planner.proposed(), "tests", passes=False)
    if on_target is not None:
        forge.check("tip", "tests", passes=on_target)

    assert rounds(planner) == expected
    assert ("fails on main too" in str(planner.task("issue-1").reason)) == (not expected)


def test_a_check_waits_for_its_result_on_the_target(planner, forge):
    forge.records["statuses", planner.proposed()].append({"context": "ci", "state": "error", "description": "x"})
    forge.records["statuses", "tip"].append(on_target := {"context": "ci", "state": "pending", "description": None})
    assert rounds(planner) == 0

    on_target["state"] = "success"
    assert rounds(planner) == 1


def test_the_checks_of_other_commits_start_nothing(planner, forge):
    forge.check(planner.proposed(), "tests", passes=False)
    planner.poll()
    planner.publish()
    assert rounds(planner) == 1

    planner.push("reconcile/issue-1", "theirs")
    forge.check("theirs", "tests", passes=False)
    assert rounds(planner) == 1


def test_trusted_remarks_are_gathered_into_one_round_and_sent_once(planner, forge, monkeypatch):
    planner.proposed()
    forge.comment(2, "It reads well")
    forge.review(2, "requests_changes", "From a stranger", [("src/a", "From a stranger")], by="stranger")
    forge.comment(2, "From a stranger", by="stranger")
    assert rounds(planner) == 0

    monkeypatch.setattr(GitHub, "page_size", {"per_page": 1})
    forge.review(2, "requests_changes", "Rename it<!-- unseen -->", [("src/a", "Here"), ("src/b", "And here")])
    assert rounds(planner) == 1
    planner.publish()

    assert rounds(planner) == 1
    assert notes(planner) == ["It reads well", "Rename it", "On src/a:1:\n\nHere", "On src/b:1:\n\nAnd here"]


def test_a_request_that_its_author_has_since_approved_starts_nothing(planner, forge):
    planner.proposed()
    forge.review(2, "requests_changes", "Rename it")
    forge.review(2, "approves")

    assert rounds(planner) == 0


def test_a_conflict_with_the_target_is_one_round(planner):
    planner.proposed()
    planner.conflicts = ("src/a",)
    planner.push("main", "moved")
    planner.poll()

    assert rounds(planner) == 1


def test_rounds_are_bounded_and_a_person_is_told_once(planner, forge):
    planner.configure_forge(max_rounds=1)
    forge.check(planner.proposed(), "tests", passes=False)
    planner.poll()
    forge.check(planner.publish(), "tests", passes=False)

    assert (rounds(planner), rounds(planner), planner.state("issue-1")) == (1, 1, "awaiting_merge")
    assert sum("forge.max_rounds" in notice.text for notice in planner.notices) == 1


@pytest.mark.parametrize("in_a_round", [False, True])
def test_a_merge_outranks_the_closing_of_its_issue(planner, forge, in_a_round):
    forge.check(planner.proposed(), "tests", passes=not in_a_round)
    planner.poll()
    forge.mark_merged(2, "squashed")
    planner.poll()
    planner.poll()

    task = planner.task("issue-1")
    assert (task.state, task.commit, task.pull_request.state) == ("done", "squashed", "merged")


@pytest.mark.parametrize("in_a_round", [False, True])
def test_a_closed_pull_request_is_an_ending_with_a_notice(planner, forge, in_a_round):
    forge.check(planner.proposed(), "tests", passes=not in_a_round)
    planner.poll()
    forge.close(2)
    planner.poll()
    planner.poll()

    assert (planner.state("issue-1"), planner.task("issue-1").pull_request.state) == ("failed", "closed")
    assert sum("closed without a merge" in notice.text for notice in planner.notices) == 1
