"""Stepping into a task from its page."""

import html
import json
import re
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


def test_a_queued_task_is_edited_from_its_page_and_only_as_it_was_shown(ws, client):
    Project(ws)
    ws.configure(repository={"default_resources": {"paths": ["src/**"]}})
    name = client.post("/do/new", data={"text": f"Greet\r\nSay </textarea>{MARKUP}"}).text.split()[1].rstrip(".")

    def edit(**typed):
        page = client.get(f"/tasks/{name}")
        text = html.unescape(re.search('<textarea name="text".*?>(.*?)</textarea>', page.text, re.S)[1])
        fields = form(page, "edit") | {"text": text.replace("\n", "\r\n"), "priority": "0"} | typed
        return client.post("/do/edit", data=fields).text

    stale = form(client.get(f"/tasks/{name}"), "edit")
    assert "like that already" in edit()
    assert "a priority is" in edit(priority="soon")
    assert "takes no front matter" in edit(text="---\npriority: 2\n---\nWave")
    assert edit(priority="high") == f"Edited {name}: priority."
    assert "has changed since" in client.post("/do/edit", data=stale | {"note": "Late."}).text
    assert edit(text="Wave\r\nWith one hand.", note="Gently.", priority="1") == f"Edited {name}: text, your note."
    assert ws.show(name)["title"] == "Wave"
    assert "Wave With one hand." in words(client.get(f"/tasks/{name}"), "asked")
    assert client.post("/do/take", data=form(client.get(f"/tasks/{name}"), "take")).status_code == 200
