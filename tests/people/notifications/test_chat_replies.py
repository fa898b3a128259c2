"""Stepping in from the chat: options, replies and the button that widens a scope."""

import json

import pytest

from tests.support.bot_api import APPROVER, TOKEN
from tests.support.project import Project
from tests.support.workspace import step

ASK = json.dumps({"status": "needs_input", "question": "Which currency?", "options": ["원화 " * 60, "dollars"]})


@pytest.fixture
def project(ws, api):
    project = Project(ws)
    api.connect(ws, approver_ids=[APPROVER])
    return project


def asking(api, words):
    return [message for message in api.messages if words in message["text"]]


def test_a_question_is_answered_by_a_button_or_a_reply_and_an_old_message_answers_nothing(ws, api, drain, project):
    project.start(f"echo '{ASK}' > $RECONCILE_RESULT")
    drain(lambda: asking(api, "/answer t"))
    first = asking(api, "/answer t")[0]
    api.press(first, "dollars")
    drain(lambda: ws.show("t")["attempt"] == 2 and asking(api, "/answer t"))
    second = asking(api, "/answer t")[0]
    assert "The answer:\n\ndollars" in project.prompt(2)

    stale = api.press(first, "dollars")
    api.reply(first, "euros")
    api.reply(second, "yen", user=999)
    api.reply({"message_id": 77}, "between two people", sender=5)
    api.reply(second, f"use {TOKEN}")
    api.reply(second, "/etc/prices has them.\n" + "원화. " * 500 + "The end.")
    drain(lambda: (project.out / "prompt-t-3").exists() and stale in api.answers and asking(api, "Answered t."))

    assert "decided already" in api.answers[stale]
    assert [len(asking(api, words)) for words in ("asks nothing now", "held a secret")] == [1, 1]
    assert "/etc/prices has them.\n" + "원화. " * 500 + "The end." in project.prompt(3)
    assert not any(word in project.prompt(3) for word in ("euros", "yen", TOKEN))


def test_an_option_whose_words_are_cut_off_gets_no_button(ws, api, drain, project):
    options = ["keep it", "wait " * 90, "keep it " * 58 + "until noon, then drop the table"]
    ws.write("ask", json.dumps({"status": "needs_input", "question": "Which? " * 500, "options": options}))
    project.start(f"cp {ws / 'ask'} $RECONCILE_RESULT")
    drain(lambda: asking(api, "/answer t"))

    [message] = asking(api, "/answer t")
    assert "drop the table" not in message["text"]
    assert [button["text"][:7] for [button] in message["reply_markup"]["inline_keyboard"]] == ["keep it", "wait wa"]


def test_a_dismissal_of_a_run_is_not_for_a_failure_that_came_after_it(ws, api, drain, project):
    ws.pipeline(step("a"), gates=[{"id": "open", "check": ["false"]}])
    ws.cli("run", "p")
    drain(lambda: ws.state("p-1") == "failed")

    api.type("/dismiss p-1", age_s=3600)
    drain(lambda: asking(api, "You sent that before") or asking(api, "Dismissed"))
    assert [need["id"] for need in ws.json("status")["needs_you"]] == ["p-1.open"]


def test_a_reply_to_an_approval_is_a_revision(ws, api, drain, project):
    project.start("echo $RECONCILE_ATTEMPT > src/new", "manual")
    drain(lambda: asking(api, "/approve t"))

    api.reply(asking(api, "/approve t")[0], "Name it better.")
    drain(lambda: asking(api, "sent back an earlier version"))

    assert "Name it better." in project.prompt(2)
    assert asking(api, "Sent back by 운영자")


def test_one_button_allows_exactly_the_files_that_it_names(ws, api, drain, project):
    project.start("echo hourly > ops/job.txt; echo odd > 'ops/[*]'")
    drain(lambda: asking(api, "scope violation"))

    api.press(asking(api, "scope violation")[0], "Allow ops/[*], ops/job.txt")
    drain(lambda: ws.state("t") == "done")

    assert project.read("ops/job.txt") == "hourly"
    assert ws.json("audit")["landings"][0]["widened"][0]["paths"] == [r"ops/\[\*\]", "ops/job.txt"]
