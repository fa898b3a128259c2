import re
from pathlib import Path

import pytest

from tests.support.claims import collected, dispatch, report
from tests.support.cokacdir import KEY, NEW, OLD

both_versions = pytest.mark.parametrize("version", [OLD, NEW])


def book(ws, server, version=NEW, **team):
    server.install(ws, version, **team)
    dispatch(ws, "bot")
    ws.tick_until(server.schedules)


def ending(ws):
    ws.tick_until(lambda: ws.state("t") in ("done", "failed", "cancelled", "escalated", "quarantined"))
    holders = [path for path in ws.root.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert [path for path in holders if not path.name.endswith("@1.result.json")] == []
    return ws.state("t"), collected(ws)["owner_proof"]["l2_verdict"]


@both_versions
def test_a_report_is_pending_until_the_history_shows_the_owner(ws, server, version):
    book(ws, server, version)
    (call,) = server.calls("--cron")
    assert "Do the work." in call[1]
    assert (KEY in call, "--key-file" in call) == (version == OLD, version == NEW)

    server.move("running")
    report(ws, attempt=1, summary=f"used {KEY}")
    ws.tick_until(lambda: server.calls("--cron-history"))
    assert "NOOP_NOT_READY" in ws.show("t")["reason"]
    assert ws.events() == []

    server.move("finished")
    assert ending(ws) == ("done", "owner")
    assert (collected(ws)["verdict"], len(server.calls("--cron"))) == ("CLOSEOUT_DONE", 1)
    assert ws.show("t")["tokens_estimated"] == 2000


@both_versions
def test_denied_for_too_long_is_not_the_owner(ws, server, clock, version):
    book(ws, server, version)
    report(ws, schedule_id=server.move("running"))
    ws.tick_until(lambda: "NOOP_NOT_READY" in ws.show("t")["reason"])

    clock.advance(901)

    assert ending(ws) == ("quarantined", "not_owner")
    assert ws.events() == ["t.collector_result.json"]


def test_a_prompt_or_a_wake_that_fits_no_message_points_to_its_file(ws, server):
    def instructions():
        server.move("finished")
        return Path(re.search(r"are in (\S+)\. Read", server.schedules()[-1]["prompt"])[1]).read_text()

    server.install(ws)
    ws.configure(pickup={"real_wake_enabled": True})
    for number in range(12):
        ws.cli("promise", "add", f"{'약속 ' * 150}{number}")
    ws.cli("dispatch", ws.task_file("t", "🙂" * 1400), "--team", "bot", "--allow-no-scope")
    ws.tick_until(server.schedules)
    assert "🙂" * 1400 in instructions()

    report(ws, attempt=1, relay_hints={"needs_decision": True})
    ws.tick_until(lambda: len(server.schedules()) == 2)
    assert instructions().count("\n- #") == 12


def test_a_short_timeout_bounds_the_wait_for_proof(ws, server, clock):
    server.install(ws, NEW)
    dispatch(ws, "bot", timeout_minutes=5)
    ws.tick_until(server.schedules)
    report(ws, schedule_id=server.move("running"))
    ws.tick_until(lambda: "NOOP_NOT_READY" in ws.show("t")["reason"])

    clock.advance(301)

    assert ending(ws) == ("quarantined", "not_owner")
    assert "timeout_minutes" in ws.show("t")["reason"]


@both_versions
def test_a_failed_query_quarantines_whatever_the_exit_code(ws, server, version):
    book(ws, server, version)
    server.move("finished")
    server.misbehave(broken="--cron-history")
    report(ws, attempt=1)

    assert ending(ws) == ("quarantined", "query_failed")
    assert collected(ws)["owner_proof"]["query_ok"] is False


@pytest.mark.parametrize(
    ("version", "content", "l1"),
    [
        (OLD, {"attempt": 1, "self_key_used": True}, "self_key"),
        (NEW, {"attempt": 1, "self_key_used": True}, "self_key"),
        (NEW, {}, "unnamed"),
        (NEW, {"attempt": 1, "schedule_id": "FFFFFFFF"}, "other_schedule"),
    ],
)
def test_the_first_level_of_proof(ws, server, version, content, l1):
    book(ws, server, version)
    server.move("finished")
    report(ws, **content)

    assert ending(ws)[0] == "quarantined"
    assert collected(ws)["owner_proof"]["l1_outcome"] == l1


def test_exit_0_without_json_registers_nothing(ws, server):
    server.install(ws, OLD).misbehave(broken="--cron")
    ws.configure(limits={"attempts_per_step": 1})
    dispatch(ws, "bot")

    assert ending(ws)[0] == "failed"
    assert "Unknown option" in ws.show("t")["reason"]


def test_a_kill_after_cron_adopts_the_schedule(ws, server):
    server.install(ws).misbehave(dies_after="--cron")
    dispatch(ws, "bot")
    ws.tick_until(lambda: "waits for the bot" in ws.show("t")["reason"])

    report(ws, schedule_id=server.move("finished"))

    assert ending(ws) == ("done", "owner")
    assert len(server.calls("--cron")) == 1


def test_a_kill_after_a_cron_that_has_started_asks_a_person(ws, server):
    server.install(ws).misbehave(dies_after="--cron", starts_at_once=True)
    dispatch(ws, "bot")

    assert ending(ws)[0] == "escalated"
    assert len(server.calls("--cron")) == 1


def test_cancel_removes_a_waiting_schedule(ws, server):
    book(ws, server)

    ws.cli("cancel", "t")

    assert ending(ws)[0] == "cancelled"
    assert [schedule["state"] for schedule in server.schedules()] == ["removed"]


@pytest.mark.parametrize("stop_command", [None, "--sendmsg"])
def test_a_run_that_cannot_be_stopped_gets_no_second_attempt(ws, server, clock, stop_command):
    server.install(ws, OLD)
    ws.configure(teams={"bot": server.team | {"stop_command": stop_command and [*server.command, stop_command]}})
    dispatch(ws, "bot")
    server.move("running")
    ws.tick_until(lambda: "at work" in ws.show("t")["reason"])

    clock.advance(700)

    assert ending(ws)[0] == "escalated"
    assert len(server.calls("--cron")) == 1
    assert len(ws.lines("memory/logs/watchdog-deaths.jsonl")) == 1


def test_stop_command_clears_the_way_and_the_old_schedule_is_not_heard(ws, server, clock):
    book(ws, server, stop_command=["sh", "-c", "echo $RECONCILE_SCHEDULE_ID $0 >> trace", "{{ task.id }}"])
    first = server.move("running")

    clock.advance(3601)
    ws.tick_until(lambda: len(server.schedules()) == 2)
    report(ws, schedule_id=first)
    ws.tick()

    assert ws.lines() == [f"{first} t"]
    assert (ws.state("t"), ws.show("t")["attempt"], ws.events()) == ("running", 2, [])


@pytest.mark.parametrize(("status", "cause"), [("error", "error_crash"), ("ok", "no_report")])
def test_a_run_that_ends_without_a_report_has_failed(ws, server, status, cause):
    ws.configure(limits={"attempts_per_step": 1}, watchdog={"report_grace_seconds": 0})
    book(ws, server)

    server.move("finished", status)

    assert ending(ws)[0] == "failed"
    assert cause in ws.show("t")["reason"]


@pytest.mark.parametrize(("version", "status"), [(OLD, "warning"), (NEW, "ok"), ("0.4.40", "error")])
def test_doctor_tells_what_a_version_lacks(ws, server, version, status):
    def diagnosis():
        return next(check for check in ws.json("doctor", code=None)["checks"] if check["name"] == "cokacdir bot")

    server.install(ws, version)
    assert diagnosis()["status"] == status

    (ws / "../bot.key").chmod(0o644)
    assert "chmod 600" in diagnosis()["detail"]
