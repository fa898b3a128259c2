import hashlib
import json
import shutil

import pytest

from tests.support.claims import collected, dispatch, files_in, report
from tests.support.crashing import outcome, sweep
from tests.support.project import Project
from tests.support.workspace import eventually, step, until_exists

CLOSED = ["t.collector_result.json", "t.done"]


@pytest.fixture
def ws(ws):
    ws.configure(teams={"people": {"agent": "external"}})
    return ws


def test_a_result_closes_out_with_no_wake(ws):
    dispatch(ws, "people")
    assert "Do the work." in (ws / ws.show("t")["prompt"]).read_text()
    written = report(ws, summary="blocked! needs_review!", tokens=12, relay_hints={"blocked": False}).read_bytes()

    previewed = ws.json("--dry-run")["actions"]
    assert previewed
    assert ws.tick()[: len(previewed)] == previewed

    result = collected(ws)
    assert (ws.state("t"), ws.show("t")["tokens"], ws.events()) == ("done", 12, CLOSED)
    assert (result["verdict"], result["agent_relay"]["required"]) == ("CLOSEOUT_DONE", False)
    assert result["source_result_sha256"] == hashlib.sha256(written).hexdigest()
    assert (ws / "state/incoming/t@1.result.json").read_bytes() == written
    assert ws.notices("relay") == []


@pytest.mark.parametrize(("name", "text"), [("t.done", ""), ("t.done", "done\n"), ("t.done.notified", "{}")])
def test_a_marker_is_a_claim_and_ours_replaces_it(ws, name, text):
    dispatch(ws, "people")
    ws.write(f"memory/events/{name}", text)

    ws.tick()

    assert (ws.state("t"), ws.events()) == ("done", CLOSED)
    assert ws.read_json("memory/events/t.done")["team_id"] == "people"


def test_a_half_written_result_is_looked_at_again(ws):
    dispatch(ws, "people")
    whole = json.dumps({"status": "ok", "summary": "끝"}, ensure_ascii=False).encode()
    ws.write("memory/events/t.done", "")
    for length in (0, 12, len(whole) - 3):
        ws.write("memory/events/t.result.json", whole[:length])
        ws.tick()
        assert ws.state("t") == "running"

    ws.write("memory/events/t.result.json", b"\xef\xbb\xbf" + whole)
    ws.tick()

    assert (ws.state("t"), ws.show("t")["summary"]) == ("done", "끝")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[1]", "object"),
        ('{"status": "maybe"}', "maybe"),
        ('{"sta', "truncated"),
        ('{"self_key_used": true}', "own key"),
    ],
)
def test_a_bad_claim_is_quarantined_with_the_cause(ws, clock, text, cause):
    dispatch(ws, "people")
    ws.write("memory/events/t.result.json", text)
    clock.advance(31)

    ws.tick()

    assert (ws.state("t"), collected(ws)["verdict"], ws.events()) == ("quarantined", "QUARANTINE", CLOSED[:1])
    assert (ws / "state/quarantine/t@1.result.json").read_text() == text
    assert cause in (ws / "state/quarantine/t@1.reason.txt").read_text()
    assert cause in ws.notices("quarantine")[0]["text"]


def test_a_linked_result_is_not_followed(ws):
    dispatch(ws, "people")
    target = ws.write("elsewhere.json", '{"status": "ok"}')
    (ws / "memory/events/t.result.json").symlink_to(target)

    ws.tick()

    assert "symbolic link" in ws.show("t")["reason"]
    assert target.stat().st_mode & 0o044


def test_a_report_from_an_earlier_attempt_changes_nothing(ws):
    dispatch(ws, "people")
    report(ws, status="failed")
    ws.tick_until(lambda: (ws.state("t"), ws.show("t")["attempt"]) == ("running", 2))

    report(ws, attempt=1)
    ws.write("memory/events/t.done", "")
    assert ws.tick() == []
    assert "attempt 2" in ws.cli("finish", "t", "--attempt", 1, code=1).err
    assert (ws.state("t"), ws.events()) == ("running", [])

    ws.cli("finish", "t", "--attempt", 2)
    assert ws.state("t") == "done"


def test_a_report_from_a_cancelled_task_changes_nothing(ws):
    dispatch(ws, "people")
    ws.cli("cancel", "t")
    ws.tick()
    before = collected(ws)

    report(ws)
    ws.write("memory/events/t.done", "")
    ws.cli("finish", "t", code=1)

    assert ws.tick() == []
    assert (ws.state("t"), collected(ws), ws.events()) == ("cancelled", before, CLOSED[:1])


def test_what_was_written_before_an_attempt_is_not_its_claim(ws):
    ws.pipeline(step("a", until_exists("go")), step("b", "exit 1", depends_on="a"))
    ws.configure(limits={"attempts_per_step": 1})
    ws.cli("run", "p")
    report(ws, "p-1.b", status="failed", summary="too early")
    ws.write("go", "")

    ws.settle()

    assert "exit 1" in ws.show("p-1.b")["reason"]
    assert files_in(ws, "state/incoming") == ["p-1.b@1.ignored.result.json"]


def test_a_claim_calls_off_the_watchdog_of_a_local_task(ws, clock):
    ws.pipeline(step("a", "mkdir -p memory/events; touch memory/events/p-1.a.done; sleep 600"))
    ws.cli("run", "p")
    ws.tick_until(lambda: files_in(ws, "state/incoming"))
    assert (ws.state("p-1.a"), ws.events()) == ("running", [])

    clock.advance(700)
    ws.settle()

    assert (ws.state("p-1.a"), ws.lines(), ws.lines("memory/logs/watchdog-deaths.jsonl")) == ("done", ["a"], [])


def test_a_local_task_that_claims_success_and_exits_1_has_failed(ws):
    ws.pipeline(step("a", "mkdir -p memory/events; touch memory/events/p-1.a.done; exit 1"))

    ws.cli("run", "p", "--wait", code=1)

    assert ws.events() == ["p-1.a.collector_result.json"]


def test_a_silent_person_is_not_stalled_but_a_stopped_heartbeat_is(ws, clock):
    dispatch(ws, "people")
    ws.write("memory/heartbeats/other", "")
    clock.advance(1200)
    ws.tick()
    assert (ws.show("t")["attempt"], ws.show("t")["tokens"]) == (1, 0)

    ws.write("memory/heartbeats/t", "")
    ws.tick()

    assert "heartbeat_stale" in eventually(lambda: ws.lines("memory/logs/watchdog-deaths.jsonl"))[0]


def test_finish_refuses_a_bad_result_and_takes_the_next(ws):
    dispatch(ws, "people")
    assert "no file" in ws.cli("finish", "t", "--result", "absent.json", code=1).err
    assert "Nothing was reported" in ws.cli("finish", "t", "--result", ws.write("r.json", "nope"), code=1).err
    ws.write("r.json", '{"summary": "fine", "callback_schedule_created": true}')

    assert ws.json("finish", "t", "--result", "r.json")["state"] == "done"

    assert collected(ws)["contract_violation"] is True
    assert "is done" in ws.cli("finish", "t", code=1).err


@pytest.mark.parametrize("hint", ["needs_decision", "needs_review", "blocked", "critical_finding", "anything_else"])
def test_a_true_hint_is_one_notice_where_there_is_no_bot(ws, hint):
    dispatch(ws, "people")
    report(ws, relay_hints={"other": False, hint: True})

    ws.tick()
    ws.tick()

    result = collected(ws)
    assert (ws.state("t"), result["verdict"], result["agent_relay"]["reason"]) == ("done", "WAKE_BUILT", hint)
    assert [hint in notice["text"] for notice in ws.notices("relay")] == [True]


def test_a_kill_at_any_write_ends_in_one_closeout_and_one_relay(make_workspace):
    def arrange(ws):
        shutil.copytree(running.root, ws.root, dirs_exist_ok=True)
        for name in ("t", "theirs"):
            report(ws, name, relay_hints={"blocked": True})
        ws.write("memory/events/t.done", "")

    def measure(ws):
        return outcome(ws) | {"incoming": files_in(ws, "state/incoming"), "marker": ws.lines("memory/events/t.done")[1]}

    running = make_workspace("running")
    running.configure(teams={"people": {"agent": "external"}}, pickup={"driver_enabled": True, "activation_epoch": 1})
    dispatch(running, "people")

    expected, points = sweep(make_workspace, arrange, lambda ws: ws.settle(), measure=measure)

    assert expected["notices"].count(("relay", "t")) == expected["notices"].count(("relay", "theirs")) == 1
    assert expected["incoming"] == ["t@1.done", "t@1.result.json"]
    assert points > 30


@pytest.mark.parametrize(("own", "kept"), [(None, "Second."), ("The worker's own.", "The worker's own.")])
def test_after_a_retry_our_report_is_replaced_and_a_workers_own_is_not(ws, own, kept):
    project = Project(ws)
    project.team("dev", "echo First.; echo; echo x > ops/job.txt")
    assert (project.run("")["state"], ws.lines("memory/reports/t.md")) == ("escalated", ["First."])
    if own:
        ws.write("memory/reports/t.md", own)

    project.team("dev", "echo Second.; echo x > src/x")
    ws.cli("retry", "t")

    assert (project.settled()["state"], ws.lines("memory/reports/t.md")) == ("done", [kept])
