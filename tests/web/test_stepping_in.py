"""Stepping into a task from its page."""

import json
from pathlib import Path

from tests.support.project import Project
from tests.web.test_pages import MARKUP, form, words

ASK = json.dumps({"status": "needs_input", "question": f"Which? {MARKUP}", "options": ["원화", "dollars"]})
SCRIPT = f"""if [ $RECONCILE_ATTEMPT = 1 ]; then echo '{ASK}' > $RECONCILE_RESULT; else echo $RECONCILE_ATTEMPT \
| tee src/new > ops/job.txt; fi"""


def test_each_form_moves_the_task_once_and_only_as_it_was_shown(ws, client):
    project = Project(ws)

    def decide(verb, **typed):
        fields = form(client.get("/tasks/t"), verb) | typed
        assert client.post(f"/do/{verb}", data=fields | {"fingerprint": "older"}).status_code == 409
        assert (reply := client.post(f"/do/{verb}", data=fields)).status_code == 200, reply.text
        assert client.post(f"/do/{verb}", data=fields).status_code == 409
        return project.settled()

    project.run(SCRIPT, "manual")
    page = client.get("/tasks/t")
    assert (MARKUP in words(page), MARKUP in page.text) == (True, False)
    assert decide("answer", option="원화")["state"] == "escalated"
    assert "The answer:\n\n원화" in client.get("/tasks/t/prompts/2").text
    assert decide("allow")["state"] == "awaiting_approval"
    revised = decide("revise", note="Once more.", allow="docs/**\r\n")
    assert (revised["attempt"], revised["widened"][-1]["paths"]) == (3, ["docs/**"])
    assert "-2\n+3" in client.get("/tasks/t/diff?since=seen").text
    folder = decide("take")["workdir"]
    assert folder in words(client.get("/tasks/t"), "own-folder")
    Path(folder, "src/new").write_text("by hand\n")
    assert decide("submit")["state"] == "awaiting_approval"
    assert decide("reject")["state"] == "failed"
    assert decide("recheck")["state"] == "awaiting_approval"
    assert (decide("approve")["attempt"], project.read("src/new")) == (3, "by hand")
    assert decide("revert")["reverted"]["commit"] == project.tip
    assert "Once more." in words(client.get("/tasks/t"), "people")


def test_a_task_is_resolved_from_its_page(ws, client):
    project = Project(ws)
    project.run(SCRIPT)

    reply = client.post("/do/resolve-task", data=form(client.get("/tasks/t"), "resolve-task") | {"commit": "main"})

    assert (reply.status_code, project.settled()["commit"]) == (200, project.tip)
