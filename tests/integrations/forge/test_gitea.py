"""Where Gitea differs from GitHub, on a real one, with a token that has only the documented scopes."""

from contextlib import closing

import pytest

from reconciler.integrations.forge.gitea import Gitea
from reconciler.integrations.forge.remarks import hear
from reconciler.integrations.forge.rounds import asks_for_work
from tests.support.forges.gitea import documented_scopes

pytestmark = pytest.mark.parametrize("forge", ["gitea"], indirect=True)


def test_reviews_threads_and_cancelled_jobs_are_read_as_they_are_meant(forge, monkeypatch):
    monkeypatch.setattr(Gitea, "page_size", {"limit": 2})
    forge.ask("POST", "/contents/first", content="YQo=")
    forge.ask("POST", "/contents/a", content="YQo=", new_branch="work")
    with closing((adapter := Gitea(forge.url, forge.repository, forge.token, None)).client):
        pull = adapter.open_pull("work", "main", "Work", "")

        def requests():
            remarks = hear(adapter, pull, "bot", adapter.may_write, lambda _: False, ()).remarks
            return [(remark.text, "by zero" in remark.thread) for remark in remarks if asks_for_work(remark)]

        forge.review(1, "comments", lines=[("a", "Divides by zero")], by="stranger")
        forge.review(1, "requests_changes", "One")
        forge.review(1, "requests_changes", "Two")
        assert requests() == [("One", False), ("Two", False)]
        forge.dismiss_last_review(1)
        forge.reply(1, "a", "Please fix this")
        assert requests() == [("Please fix this", True)]

        forge.check(pull.head, "ci / tests (pull_request)", passes=False, said="Has been cancelled")
        assert [(check.name, check.result) for check in adapter.checks(pull.head)] == [("ci / tests", "cancelled")]
        assert (adapter.login(), adapter.missing_rights("main")) == ("bot", [])


@pytest.mark.parametrize("scope", ["read:user", "read:organization"])
def test_doctor_names_the_scope_that_a_token_lacks(project, forge, ws, scope):
    token = forge.server.new_token("bot", [each for each in documented_scopes() if each != scope])
    (project.out / "secrets.env").write_text(f"FORGE_TOKEN={token}\n")

    (found,) = [check for check in ws.json("doctor", code=None)["checks"] if check["name"] == "forge"]

    assert (found["status"], scope in found["detail"], scope in found["fix"]) == ("error", True, True)
