import json
from datetime import UTC, datetime

import pytest

from tests.support.crashing import outcome, sweep

VIEW = "memory/pending-actions.json"
READ_ONLY = {"allowed_resources": {"paths": []}}


def pending(ws):
    return [(p["id"], p["description"], p["task_id"]) for p in ws.json("promise", "pending")["promises"]]


def backups(ws):
    return [path.read_bytes() for path in (ws / "memory").glob("pending-actions.json.backup-*")]


def test_ids_rise_and_are_never_used_again(ws):
    assert [ws.json("promise", "add", text)["id"] for text in ("배포하기", "tell  the\nteam")] == [1, 2]
    ws.cli("promise", "resolve", 2)
    assert [p["state"] for p in ws.json("promise", "list")["promises"]] == ["open", "resolved"]

    ws.cli("gc")

    assert [p["id"] for p in ws.json("promise", "list")["promises"]] == [1]
    assert ws.json("promise", "add", "third")["id"] == 3
    assert (pending(ws), ws.cli("promise", "count").out) == ([(1, "배포하기", None), (3, "third", None)], "2\n")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["add", " \n "], "empty"),
        (["add", "x" * 4001], "at most 4,000"),
        (["add", "x", "--task", "../up"], "cannot be a task's id"),
        (["add", "x", "--due", "soon"], "--due takes"),
        (["add", "x", "--team", "script"], "--dispatch FILE"),
        (["resolve", "7"], "no promise '7'"),
    ],
)
def test_bad_input_records_nothing(ws, words, cause):
    assert cause in ws.cli("promise", *words, code=1).err
    assert pending(ws) == []


def test_followups_of_a_dispatch_and_of_its_result_ride_on_the_completion(ws):
    result = json.dumps({"followups": ["문서 갱신", "", "deploy"]}, ensure_ascii=False)
    ws.configure(teams={"dev": {"sandbox": "off", "command": ["sh", "-c", f"echo '{result}' > $RECONCILE_RESULT"]}})
    ws.cli("promise", "add", "unrelated")

    followups = ["--followup", "deploy", "--followup", ""]
    ws.cli("dispatch", ws.task_file("t"), "--team", "dev", "--allow-no-scope", *followups, "--wait")

    assert pending(ws)[1:] == [(2, "deploy", "t"), (3, "문서 갱신", "t")]
    assert ws.notices("completion")[0]["text"].endswith("- #2 deploy\n- #3 문서 갱신\n1 other open promise")


def test_a_due_promise_is_announced_once(ws, clock):
    clock.set(datetime(2031, 1, 1, tzinfo=UTC))
    ws.configure(timezone="Asia/Seoul")
    ws.cli("promise", "add", "call back", "--due", "2031-01-01T10:00")
    for minutes, notices in ((58, 0), (3, 1), (600, 1)):
        clock.advance(60 * minutes)
        ws.tick()
        assert len(ws.notices("promise")) == notices
    assert len(pending(ws)) == 1


def test_a_promise_dispatches_its_frozen_task_file_once_whatever_is_killed(make_workspace):
    def arrange(ws):
        ws.configure(
            teams={"dev": {"sandbox": "off", "command": ["sh", "-c", """echo '{"tokens": 7}' > $RECONCILE_RESULT"""]}}
        )
        ws.cli("dispatch", ws.task_file("first"), "--team", "dev", "--allow-no-scope", "--wait")
        ws.cli("pause")
        sequel = ws.task_file("second", "# 배포", **READ_ONLY)
        ws.cli("promise", "add", "deploy next", "--task", "first", "--dispatch", sequel, "--team", "dev")
        ws.cli("promise", "add", "stays open")
        sequel.unlink()
        ws.write(VIEW, '{"theirs": 1}')

    def measure(ws):
        return outcome(ws), pending(ws), backups(ws), [entry["id"] for entry in ws.read_json(VIEW)["actions"]]

    (ended, *rest), _ = sweep(make_workspace, arrange, lambda ws: ws.tick(), measure=measure)

    assert ended["tasks"]["second"][0] == "queued"
    assert rest == [[(2, "stays open", None)], [b'{"theirs": 1}'], [2]]


def test_a_sequel_waits_for_done_and_a_refused_one_leaves_the_promise_open(ws):
    ws.configure(teams={"dev": {"sandbox": "off", "command": ["test", "-e", "fixed"]}})
    ws.cli("dispatch", ws.task_file("first"), "--team", "dev", "--allow-no-scope", "--wait", code=1)
    sequel = ws.task_file("second", **READ_ONLY)
    ws.cli("promise", "add", "deploy next", "--task", "first", "--dispatch", sequel, "--team", "dev")
    ws.tick()
    ws.cli("show", "second", code=1)

    ws.write("memory/events/second.result.json", "{}")
    ws.write("fixed", "")
    ws.cli("retry", "first")
    ws.settle()

    assert len(pending(ws)) == 1
    assert "could not dispatch second: the id second is taken" in ws.notices("promise")[0]["text"]


@pytest.mark.parametrize("damage", [None, lambda data: b"", lambda data: data[:60], lambda data: b"\0" * len(data)])
def test_the_view_is_rebuilt_when_deleted_or_damaged(ws, damage):
    ws.cli("promise", "add", "배포하기")
    whole = (ws / VIEW).read_bytes()
    assert "배포하기".encode() in whole
    ws.write(VIEW, damage(whole)) if damage else (ws / VIEW).unlink()

    ws.tick()

    assert ((ws / VIEW).read_bytes(), backups(ws), ws.notices()) == (whole, [], [])


def test_another_programs_file_is_left_until_the_first_promise_and_then_kept(ws):
    theirs = ws.write(VIEW, '{"actions": [{"id": 1, "description": "theirs"}]}').read_bytes()
    ws.tick()
    assert (ws / VIEW).read_bytes() == theirs

    assert "kept as memory/pending-actions.json.backup-" in ws.cli("promise", "add", "ours").err

    added_to = ws.read_json(VIEW)
    added_to["actions"].append({"id": 2, "description": "theirs again"})
    again = ws.write(VIEW, json.dumps(added_to, indent=2) + "\n").read_bytes()
    ws.tick()
    assert sorted(backups(ws)) == sorted([theirs, again])
    assert len(ws.notices("warning")) == 2
    assert [entry["description"] for entry in ws.read_json(VIEW)["actions"]] == ["ours"]
