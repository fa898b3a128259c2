"""A whole morning from the chat: reading a diff, the digest, a new ticket, a retry and a cancel."""

import pytest

from reconciler.config.compiled import TaskFile
from reconciler.core.effects import EffectResult
from reconciler.people.model.channels import DraftTicket
from reconciler.people.model.messaging import CallOutcome, MakeRecap, NewTicket, Poll, ReadTicket, Send, Update
from tests.support.bot_api import APPROVER, CHAT
from tests.support.planner import PROMPT, task_spec
from tests.support.project import Project


def test_a_ticket_is_written_started_read_and_reported_in_the_chat(ws, api, drain):
    project = Project(ws)
    api.connect(ws, approver_ids=[APPROVER])

    def answer_to(text, words):
        before = len(api.messages)
        api.type(text)
        drain(lambda: any(words in said for said in api.texts[before:]))
        return next(message for message in api.messages[before:] if words in message["text"])

    ticket = "/new 숫자 세기\n\n$ seq 2000 > src/numbers; echo 끝 >> src/numbers"
    answer_to(ticket, "has no repository.default_resources")
    ws.configure(repository={"default_resources": {"paths": ["src/**"], "merge_policy": "manual"}})
    offer = answer_to(ticket, "Start this ticket? 숫자 세기")
    assert "Team: dev" in offer["text"]
    assert "May change: src/**\nMerge policy: manual" in offer["text"]
    assert ws.json("status")["tasks"] == []

    api.press(offer, "Start")
    drain(lambda: any("To read the change: /diff" in text for text in api.texts))
    [name] = [task["id"] for task in ws.json("status")["tasks"]]
    assert answer_to("/diff", "(awaiting approval)")["document"] == (f"{name}.diff", ws.cli("diff", name).out)

    project.start("echo short > src/b.txt", "manual")
    drain(lambda: any("/diff t\n" in text for text in api.texts))
    assert "-b\n+short" in answer_to("/diff t", "t (awaiting approval)")["text"]
    assert "Needs you (2)" in answer_to("/digest", "Digest since")["text"]


class Chat:
    """Plays Telegram for the planner in memory."""

    def __init__(self, planner):
        self.planner = planner
        planner.configure(notify={"telegram": {"chat_id": str(CHAT), "approver_ids": [APPROVER]}, "digest_at": "off"})
        planner.settle()

    def end(self, kind, value):
        """Ends the job of that kind, and gives what is then said in the chat."""
        [job] = [job for job in self.planner.owed if isinstance(job, kind)]
        self.planner.results[job.key] = EffectResult(value=value)
        said = []
        while True:
            self.planner.now += 10
            self.planner.settle()
            if not (sends := [job for job in self.planner.owed if isinstance(job, Send)]):
                return said
            said += [] if sends[0].notices else [sends[0].message]
            self.planner.results[sends[0].key] = EffectResult(value=CallOutcome(done=True))

    def send(self, text, user=APPROVER, **more):
        update = Update(user_id=user, user_name="Ann", text=text, at=self.planner.now, chat=str(CHAT), **more)
        return self.end(Poll, CallOutcome(done=True, updates=(update,), offset=1))

    def type(self, text, **more):
        return "\n".join(message.text for message in self.send(text, **more))

    def offer(self):
        self.type("/new Do it")
        task_file = TaskFile(id="do-it", spec=task_spec(title="Do it"), text=PROMPT, team="a")
        return self.end(ReadTicket, NewTicket(task_file=task_file))[0]


@pytest.fixture
def chat(planner):
    return Chat(planner)


@pytest.mark.parametrize("command", ["/new Do it", "/digest", "/diff t", "/cancel t", "/retry t"])
def test_only_an_approver_is_heard(planner, chat, command):
    planner.dispatch(policy=None)
    assert chat.type(command, user=999) == ""
    assert not [job for job in planner.owed if isinstance(job, ReadTicket | MakeRecap)]
    assert planner.task().cancellation is None


def test_a_task_is_cancelled_with_its_dependant_and_retried(planner, chat):
    planner.configure(teams={"a": {"command": ["agent"], "slots": 1, "sandbox": "auto"}})
    planner.dispatch("first", None)
    planner.dispatch("t", None)
    planner.dispatch("next", None, after=("t",))
    assert chat.type("/cancel t") == "Cancelling t. That cancels what comes after it: next."
    assert planner.state() == "cancelled"
    assert chat.type("/retry t Mind the gap.").startswith("Retrying t.")
    assert (planner.state(), len(planner.task().notes)) == ("queued", 1)


def test_a_mistake_gets_one_sentence(planner, chat):
    planner.dispatch(policy=None)
    assert chat.type("/answer nobody yes") == "there is no task 'nobody'"
    assert chat.type("/diff nobody").startswith("there is no run, task or gate 'nobody'")
    assert chat.type("/diff t") == "t has no diff, since it is not a task with a scope."
    assert chat.type("/diff") == "Type: /diff ID"
    assert all(chat.type(text).startswith("Commands: ") for text in ("/new", "/retry", "/cancel t and more"))
    assert "held a secret" in chat.type("/new Use [redacted]", held_a_secret=True)


def test_a_ticket_starts_once_and_only_when_it_is_confirmed(planner, chat):
    def press(button, **more):
        return chat.type(button.data, press="1", message_id=7, **more)

    start, discard = chat.offer().keyboard
    assert press(start, user=999) == ""
    assert press(discard) == "Discarded the ticket."
    press(start)
    assert planner.task("do-it") is None

    start, _ = chat.offer().keyboard
    assert press(start) == "Dispatched do-it: Do it"
    assert planner.task("do-it").dispatched_by.startswith("Ann (Telegram user")
    chat.offer()
    assert chat.type("/approve do-it") == "this ticket is under way already, as do-it"

    planner.now += 86400
    planner.settle()
    assert planner.store.records.of(DraftTicket) == []


def test_a_diff_that_cannot_be_sent_does_not_block_the_chat(planner, chat):
    planner.dispatch()
    update = Update(user_id=APPROVER, user_name="Ann", text="/diff t", at=planner.now, chat=str(CHAT))
    [poll] = [job for job in planner.owed if isinstance(job, Poll)]
    planner.results[poll.key] = EffectResult(value=CallOutcome(done=True, updates=(update,)))
    tries = 0
    for _ in range(10):
        planner.now += 100
        planner.settle()
        for send in (job for job in planner.owed if isinstance(job, Send) and job.message.diff_of):
            planner.results[send.key], tries = EffectResult(error="timed out"), tries + 1
    assert tries == 4
