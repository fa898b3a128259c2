import hashlib

import pytest

from reconciler.process import claims
from tests.support.bot_api import APPROVER, TOKEN, Refusal
from tests.support.project import Project
from tests.support.workspace import eventually, step

GATES = [{"id": "clean", "check": ["true"]}, {"id": "ok", "approval": "each_run"}]


@pytest.fixture
def asked(ws, api, drain):
    """The message that asks for the gate p-1.ok."""
    api.connect(ws, approver_ids=[APPROVER])
    ws.pipeline(step("deploy"), gates=GATES, params={"version": "1.4"})
    ws.cli("run", "p")
    drain(lambda: api.messages)
    return api.messages[0]


def test_only_an_approvers_first_press_counts_and_the_message_says_whose(ws, api, drain, asked):
    for fact in ("p-1.ok", "Steps behind it: deploy", "version=1.4", "Passed: clean", "approval: each_run"):
        assert fact in asked["text"]

    stranger = api.press(asked, "Approve", user=999)
    api.queue({"message": {"chat": "not what we expect"}})
    drain(lambda: api.answers)
    assert (api.answers[stranger], ws.state("p-1.ok")) == ("You are not among the approvers.", "awaiting_approval")

    first, second = api.press(asked, "Approve"), api.press(asked, "Reject")
    drain(lambda: len(api.answers) == 3 and ws.state("p-1") == "succeeded")

    assert (api.answers[first], ws.lines()) == ("Approved p-1.ok.", ["deploy"])
    assert "decided already" in api.answers[second]
    assert api.texts[0].endswith(f"\n\nApproved by 운영자 (Telegram user {APPROVER}).")
    assert "reply_markup" not in api.messages[0]


def test_a_button_is_no_good_for_the_same_gate_asked_again(ws, api, drain, asked):
    ws.cli("reject", "p-1.ok")
    drain()
    assert "\n\nRejected by " in api.texts[0]
    ws.cli("retry", "p-1")

    old = api.press(asked, "Approve")
    drain(lambda: old in api.answers)

    assert (ws.state("p-1.ok"), ws.lines()) == ("awaiting_approval", [])


def test_typed_commands_work_for_approvers_and_for_what_was_asked_when_they_were_sent(ws, api, drain, asked):
    api.type("/approve p-1.ok", user=999)
    api.type("/status", user=999)
    api.type("/approve@another_bot p-1.ok")
    api.type("/approve p-1.ok", age_s=3600)
    api.type("/status@our_bot")
    drain(lambda: len(api.messages) == 3)

    assert "You sent that before" in api.texts[1]
    assert "Needs you (1):\n- p-1.ok" in api.texts[2]
    assert ws.state("p-1.ok") == "awaiting_approval"


def test_a_typed_rejection_keeps_its_reason(ws, api, drain):
    api.connect(ws, approver_ids=[APPROVER])
    ws.pipeline(step("deploy"), gates=GATES[1:])
    ws.cli("run", "p")

    api.type("/reject p-1.ok 아직 안 됨")
    drain(lambda: "Rejected p-1.ok." in api.texts)

    assert ws.show("p-1.ok")["reason"] == f"rejected by 운영자 (Telegram user {APPROVER}): 아직 안 됨"


def test_without_approvers_nothing_is_polled_and_the_question_is_repeated_until_answered(ws, api, drain, clock):
    api.connect(ws)
    ws.configure(notify={"remind_minutes": 30})
    ws.pipeline(step("deploy"), gates=GATES[1:])
    ws.cli("run", "p")
    for minutes, messages in ((25, 1), (6, 2), (25, 2)):
        clock.advance(60 * minutes)
        drain()
        assert len(api.messages) == messages
    assert api.texts[1].partition("m: ")[::2] == ("Reminder, after 31", api.texts[0])
    assert [("reply_markup" in message, "reconcile approve p-1.ok" in message["text"]) for message in api.messages] == [
        (False, True)
    ] * 2

    ws.cli("cancel", "p-1")
    clock.advance(86400)
    drain()

    assert ["No longer asked" in text for text in api.texts] == [True, True]
    assert api.times("getUpdates") == []


def test_notices_go_to_the_topic_replies_to_where_the_command_was_and_a_lost_topic_loses_nothing(ws, api, drain):
    api.topics = {7, 9}
    api.connect(ws, approver_ids=[APPROVER], thread_id=7)
    ws.pipeline(step("deploy"), gates=GATES[1:])
    ws.cli("run", "p")
    drain(lambda: api.messages)
    api.type("/status", topic=9)
    drain(lambda: len(api.messages) == 2)
    assert [message["message_thread_id"] for message in api.messages] == [7, 9]

    api.topics = {9}
    ws.cli("run", "p")
    drain(lambda: len(api.messages) == 3)

    assert ("p-2.ok" in api.texts[2], "message_thread_id" in api.messages[2]) == (True, False)
    assert "thread_id" in ws.json("status")["problems"][0]


def test_doctor_finds_a_wrong_chat_and_a_webhook_and_disturbs_nobody(ws, api):
    def faults():
        checks = ws.json("doctor", code=None)["checks"]
        return [(c["status"], c["detail"]) for c in checks if c["name"] == "telegram" and c["status"] != "ok"]

    api.connect(ws, chat_id=999)
    assert faults() == [("error", "Telegram answered 400: Bad Request: chat not found")]
    api.webhook = "https://example.org/hush-hush"
    api.connect(ws, thread_id=7)
    assert faults() == [("warning", "the chat 123 has no topics")]
    api.connect(ws, approver_ids=[APPROVER])
    ((status, detail),) = faults()
    assert (status, "webhook" in detail, "hush" in detail) == ("error", True, False)
    assert {method for method, _, _ in api.calls} == {"getMe", "getChat", "getWebhookInfo"}


def test_the_bot_of_a_cokacdir_team_is_never_polled(ws, api, drain):
    key_file = ws.write("../bot.key", hashlib.sha256(TOKEN.encode()).hexdigest()[:16])
    key_file.chmod(0o600)
    ws.configure(teams={"bot": {"agent": "cokacdir", "chat_id": 1, "key_file": str(key_file)}})
    api.connect(ws, approver_ids=[APPROVER])

    drain(lambda: api.messages)

    assert ("cokacdir team bot" in api.texts[0], api.times("getUpdates")) == (True, [])


def test_a_second_poller_stops_ours_until_resume_and_polling_ends_with_approver_ids(ws, api, drain, clock):
    api.connect(ws, approver_ids=[APPROVER])
    api.faults["getUpdates"] = [Refusal(409, "Conflict: terminated by other getUpdates request")]
    drain(lambda: api.messages)
    clock.advance(86400)
    ws.pipeline(step("deploy"), gates=GATES[1:])
    ws.cli("run", "p")
    drain(lambda: len(api.messages) == 2)

    assert len(api.times("getUpdates")) == 1
    assert "stopped polling" in api.texts[0]
    assert "reconcile resume" in ws.json("status")["problems"][0]
    assert ("reply_markup" in api.messages[1], "reconcile approve p-1.ok" in api.texts[1]) == (False, True)

    ws.cli("resume")
    drain(lambda: len(api.times("getUpdates")) == 3)
    assert ws.json("status")["problems"] == []

    api.connect(ws)
    ws.tick()
    eventually(lambda: all(claims.probe(job).phase == "ended" for job in (ws / "state/jobs").glob("notify@*")))


def test_previews_send_nothing(ws, api):
    api.connect(ws, approver_ids=[APPROVER])
    ws.pipeline(step("deploy"), gates=GATES)
    before = ws.snapshot()

    assert "succeeded" in ws.cli("run", "p", "--dry-run").out
    ws.cli("--dry-run")

    assert (api.calls, ws.snapshot()) == ([], before)


def test_a_change_is_shown_and_a_press_lands_that_tree_only(ws, api, drain):
    project = Project(ws)
    ws.configure(repository={"verify": [["test", "-e", "src/a.txt"]]})
    api.connect(ws, approver_ids=[APPROVER])
    report = """echo '{"summary": "로그인 수정"}' > $RECONCILE_RESULT"""
    project.run(f"echo try-$RECONCILE_ATTEMPT > src/b.txt; {report}", "manual")
    first = api.messages[0]
    for fact in ("로그인 수정", "1 file (+1 -1)", "test -e src/a.txt", "manual"):
        assert fact in first["text"]
    ws.cli("reject", "t")
    ws.settle()
    assert "rejected by " in api.texts[0]
    ws.cli("retry", "t")
    ws.settle()

    old = api.press(first, "Approve")
    drain(lambda: old in api.answers)
    assert (ws.state("t"), project.landings()) == ("awaiting_approval", [])

    api.press(api.messages[-1], "Approve")
    drain(lambda: "t.done.notified" in ws.events())
    assert project.read("src/b.txt") == "try-2"
    assert f"Telegram user {APPROVER}" in project.git("log", "-1", "main")
    [landed] = ws.json("digest")["landed"]
    assert (landed["id"], landed["title"], landed["commit"]) == ("t", "Work on t", project.tip)


def test_an_escalation_is_repeated_until_it_is_dismissed(ws, api, drain, clock):
    project = Project(ws)
    api.connect(ws)
    assert project.run("echo hourly > ops/job.txt")["state"] == "escalated"

    clock.advance(4 * 3600)
    drain()
    ws.cli("dismiss", "t")
    clock.advance(4 * 3600)
    drain()

    assert [("ops/job.txt" in text, text.startswith("Reminder")) for text in api.texts] == [(True, False), (True, True)]
