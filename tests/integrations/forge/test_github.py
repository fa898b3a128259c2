"""GitHub's limits, and the care of its token. No request goes to GitHub."""

import time

import pytest
from jsonschema import ValidationError

from reconciler.integrations.forge.github import GitHub
from tests.support.crashing import THOROUGH
from tests.support.forges import openapi
from tests.support.forges.github_api import Refusal


@pytest.mark.skipif(not openapi.FILE.exists(), reason=openapi.MISSING)
def test_the_description_refuses_what_github_would_not_take_or_give():
    pulls = "/repos/{owner}/{repo}/pulls"
    with pytest.raises(AssertionError, match="no parameter limit"):
        openapi.check_request("GET", pulls, {}, {"limit": "5"}, None)
    with pytest.raises(ValidationError, match="base"):
        openapi.check_request("POST", pulls, {}, {}, {"head": "x"})
    with pytest.raises(AssertionError, match="merged"):
        openapi.checked_reply("GET", pulls, 200, [{"merged": True}])
    with pytest.raises(ValidationError):
        openapi.checked_reply("GET", pulls, 200, [{"number": "one"}])


def test_an_idle_hour_with_50_pull_requests_counts_under_500_requests(planner, forge, tmp_path):
    planner.push("main", "tip")
    for _ in range(50):
        forge.label(forge.open_issue("A wish", "Do it"))
    planner.poll()
    for published in range(1, 51):
        name = next(name for name in map("issue-{}".format, range(1, 51)) if planner.state(name) == "starting")
        forge.check(planner.publish(name), "tests", passes=True)
        if published % 5 == 0:
            planner.poll(0)
    (tmp_path / "forge-etags.json").unlink()
    forge.api.requests.clear()

    planner.poll()
    first = forge.api.counted
    for _ in range(59 if THOROUGH else 1):
        planner.poll()

    assert sum(path.endswith("/reviews") for _, path, _ in forge.api.requests) == 50 * (60 if THOROUGH else 2)
    assert forge.api.counted == first == 353


def test_a_full_last_page_keeps_its_etag_and_what_follows_it_is_read(planner, forge, monkeypatch):
    monkeypatch.setattr(GitHub, "page_size", {"per_page": 2})
    planner.proposed()
    forge.review(2, "comments", "One")
    forge.review(2, "comments", "Two")
    planner.poll()
    forge.review(2, "requests_changes", "Three")
    planner.poll()

    assert len(planner.task("issue-1").notes) == 3


@pytest.mark.parametrize(
    ("status", "headers", "wait_s"),
    [
        (403, {"Retry_After": 200}, 200),
        (429, {"X_RateLimit_Remaining": 0, "X_RateLimit_Reset": "in 900 s"}, 900),
        (403, {}, 60),
    ],
)
def test_nothing_is_asked_until_a_rate_limit_is_over(planner, forge, status, headers, wait_s):
    headers = {name: int(time.time()) + 900 if value == "in 900 s" else value for name, value in headers.items()}
    forge.api.refusals.append(Refusal(status, "You have exceeded a secondary rate limit", **headers))
    planner.taken_in()

    planner.poll(wait_s - 30)
    assert len(forge.api.requests) == 1
    planner.poll(35)
    assert planner.state("issue-1") == "starting"


def test_a_forge_that_is_down_is_reported_once_and_delays_only_its_own_tasks(planner, forge):
    planner.push("main", "tip")
    name = planner.taken_in()
    forge.api.refusals += [Refusal(502)] * 7
    planner.publish(name)
    planner.dispatch("other", policy=None)
    planner.end_attempt("other")
    for _ in range(7):
        planner.poll(300)
    assert (planner.state("other"), planner.state(name)) == ("done", "proposing")

    planner.poll(300)
    assert (planner.state(name), len(forge.pulls())) == ("awaiting_merge", 1)
    (told,) = [notice.text for notice in planner.notices if "502" in notice.text]
    assert told.startswith("work with the forge cannot go on")


def test_a_log_is_fetched_without_the_token_also_when_check_runs_cannot_be_read(planner, forge):
    forge.api.forbidden = ("/check-runs", "/annotations")
    forge.check(planner.proposed(), "tests", passes=False, said=f"assert 1 == 2 with {forge.token}")
    planner.poll()

    assert [request.headers["Authorization"] for request in forge.api.log_requests] == [None]
    assert "assert 1 == 2" in (stored := repr(planner.task("issue-1")) + repr(planner.texts))
    assert forge.token not in stored


@pytest.mark.parametrize(
    ("token", "forbidden", "status", "words"),
    [
        (None, (), "ok", "that of bot"),
        ("", (), "error", "FORGE_TOKEN is not set"),
        ("wrong", (), "error", "refuses the token (401: Bad credentials"),
        (None, ("/pulls",), "error", "cannot read pull requests"),
        (None, ("/check-runs",), "warning", "other than Actions"),
    ],
)
def test_doctor_tries_the_token_and_its_rights(project, forge, ws, token, forbidden, status, words):
    forge.api.forbidden = forbidden
    (project.out / "secrets.env").write_text(f"FORGE_TOKEN={forge.token if token is None else token}\n")

    (found,) = [check for check in ws.json("doctor", code=None)["checks"] if check["name"] == "forge"]

    assert (found["status"], words in found["detail"]) == (status, True)
    assert {method for method, _, _ in forge.api.requests} <= {"GET"}


def test_doctor_takes_an_apps_token(project, forge, ws):
    forge.use_an_app()
    (project.out / "secrets.env").write_text(f"FORGE_TOKEN={forge.token}\n")

    (found,) = [check for check in ws.json("doctor", code=None)["checks"] if check["name"] == "forge"]

    assert (found["status"], "helper[bot]" in found["detail"]) == ("ok", True)
