"""What is made of a pull request's checks, and what people are told of them."""

import pytest

from reconciler.integrations.forge.logs import up_to_the_failure
from reconciler.people.controllers.attention import needs_you


def rounds(planner):
    planner.poll()
    return planner.task("issue-1").pull_request.rounds


def report(planner):
    planner.poll()
    (need,) = needs_you(planner.world())
    return "\n".join([need.headline, *need.evidence, need.action])


def test_red_ci_stays_red_when_the_agent_changes_nothing(planner, forge):
    forge.check(commit := planner.proposed(), "tests", passes=False)
    planner.poll()
    planner.end_round("It is flaky", changes=False)

    assert "CI is red: tests failed" in planner.told("pull_request")[-1]
    assert [words in report(planner) for words in ("CI is red: tests failed", "Passed", "Merge or")] == [1, 0, 0]
    forge.check(commit, "tests")
    assert [words in report(planner) for words in ("CI is pending: tests", "Merge or")] == [1, 0]
    forge.check(commit, "tests", passes=True)
    assert [words in report(planner) for words in ("CI is green", "Merge or")] == [1, 1]
    assert rounds(planner) == 1


def test_a_new_commit_is_pending_until_ci_reports(planner, forge):
    forge.check(planner.proposed(), "tests", passes=True)
    forge.comment(2, "/revise Round it")
    planner.poll()
    planner.end_round("Rounded")

    assert report(planner).startswith("CI is pending: no result yet")


def test_a_failure_on_somebody_elses_commit_is_told_once(planner, forge):
    planner.proposed()
    planner.push("reconcile/issue-1", "theirs")
    forge.check("theirs", "tests", passes=False)

    assert (rounds(planner), report(planner).startswith("CI is red"), len(planner.told("warning"))) == (0, True, 1)


@pytest.mark.parametrize("forbidden", [(), ("/check-runs", "/annotations")])
@pytest.mark.parametrize(
    ("ours", "targets", "expected"),
    [
        ([(1, False), (1, True)], [], 0),
        ([(1, False), (2, True)], [], 1),
        ([(1, False)], [(1, False), (1, True)], 1),
        ([(1, False)], [(1, True), (2, False)], 1),
    ],
)
def test_only_the_newest_run_of_each_workflows_job_counts(planner, forge, forbidden, ours, targets, expected):
    forge.api.forbidden = forbidden
    for commit, runs in ((planner.proposed(), ours), ("tip", targets)):
        for workflow, passes in runs:
            forge.check(commit, "tests", passes=passes, workflow=workflow)

    assert rounds(planner) == expected


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [("The job has exceeded the maximum execution time of 10m0s", 1), ("The run was canceled by @boss.", 0)],
)
def test_a_job_that_timed_out_has_failed_and_a_cancelled_one_has_not(planner, forge, annotation, expected):
    forge.check(planner.proposed(), "tests", conclusion="cancelled", annotation=annotation)

    assert rounds(planner) == expected
    assert ("tests was cancelled" in planner.waits_for("issue-1")) == (not expected)


def test_a_drop_from_the_merge_queue_is_told_once_and_ends_when_it_joins_again(planner, forge):
    planner.proposed()
    forge.queue(2, "added_to")
    forge.queue(2, "removed_from")
    planner.poll()
    assert [words in report(planner) for words in ("merge queue has dropped", "Merge or")] == [1, 0]
    forge.queue(2, "added_to")
    assert "dropped" not in report(planner)

    forge.queue(2, "removed_from")
    forge.mark_merged(2, "squashed")
    planner.poll()
    assert (planner.state("issue-1"), len(planner.told("warning"))) == ("done", 1)


def test_the_agent_gets_the_failure_and_not_a_services_log(planner, forge):
    lines = ["assert 1 == 2", "##[error]Exit code 1.", "Post job cleanup.", *["database: checkpoint " * 5] * 2000]
    log = "".join(f"2026-01-02T03:04:05.1234567Z {line}\r\n" for line in [*lines, "##[error]No such container"])
    forge.check(planner.proposed(), "tests", passes=False, said=f"\ufeff{log}")
    planner.poll()

    assert "```text\nassert 1 == 2\n##[error]Exit code 1.\n```" in planner.texts[planner.task("issue-1").round.feedback]


def test_a_log_that_marks_no_failure_gives_its_end():
    assert up_to_the_failure(map(str, range(5000))).endswith("\n4998\n4999")
