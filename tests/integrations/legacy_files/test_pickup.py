import os

import pytest

from tests.support.claims import collected, dispatch, report
from tests.support.cokacdir import NEW, OLD, Server
from tests.support.crashing import outcome, sweep

ON = {"driver_enabled": True, "activation_epoch": 1_000_000}
HINTS = ["needs_decision", "needs_review", "blocked", "critical_finding"]


def events_as_they_are(ws):
    return {
        path: held for path, held in ws.snapshot().items() if path.parent.name == "events" and "state" not in path.parts
    }


@pytest.mark.parametrize("pickup", [{}, {"driver_enabled": True}, {"activation_epoch": 1}, ON])
def test_old_results_stay_as_they_are(ws, pickup):
    ws.configure(pickup=pickup)
    for number in range(128):
        os.utime(report(ws, f"old-{number}"), (999_999, 999_999))
    before = events_as_they_are(ws)

    assert [ws.tick() for _ in range(3)] == [[]] * 3

    assert len(before) == 128
    assert events_as_they_are(ws) == before


def test_a_dry_run_shows_what_the_switch_would_do(ws):
    ws.configure(pickup=ON | {"driver_enabled": False})
    report(ws, "theirs", relay_hints={"blocked": True})
    before = ws.snapshot()

    preview = ws.json("--dry-run")

    assert preview["actions"] == []
    assert "WAKE_BUILT (blocked)" in ws.cli("--dry-run").out
    assert ws.snapshot() == before
    ws.configure(pickup=ON)
    assert ws.json("--dry-run")["actions"] == preview["if_driver_enabled"]


def test_a_new_result_stays_and_gets_its_closeout(ws):
    ws.configure(pickup=ON)
    ws.tick()
    ws.write("memory/task-timers.json", '{"theirs": {"team_id": "script", "status": "running"}}')
    written = report(ws, "theirs", followups=["tell the customer"]).read_bytes()
    report(ws, "closed")
    ws.write("memory/events/closed.done.notified", "")
    report(ws, "bad", status="failed")
    ws.write("memory/events/broken.result.json", "nope")
    ws.write("memory/events/slow.result.json", '{"sta')

    ws.settle()

    made = [name for name in ws.events() if not name.endswith((".result.json", ".notified"))]
    assert made == [f"{name}.collector_result.json" for name in ("bad", "broken", "theirs")] + ["theirs.done"]
    assert [collected(ws, name)["verdict"] for name in ("bad", "broken")] == ["CLOSEOUT_FAILED", "QUARANTINE"]
    assert (ws / "memory/events/theirs.result.json").read_bytes() == written
    assert ws.read_json("memory/events/theirs.done")["team_id"] == "script"
    assert [promise["task_id"] for promise in ws.json("promise", "pending")["promises"]] == ["theirs"]
    assert [notice["subject"] for notice in ws.notices("completion")] == ["theirs"]


def test_a_bots_result_needs_proof(ws, server, clock):
    server.install(ws)
    ws.configure(pickup=ON)
    report(ws, "own", schedule_id=server.add(state="finished"))
    report(ws, "other", schedule_id=server.add(state="finished", key="another bot's"))
    report(ws, "flag", schedule_id="--cron-remove")
    report(ws, "unnamed")
    ws.settle()
    assert "other.collector_result.json" not in ws.events()

    clock.advance(901)
    ws.settle()

    assert [name for name in ws.events() if name.endswith(".done")] == ["own.done"]
    assert {collected(ws, name)["verdict"] for name in ("other", "flag", "unnamed")} == {"QUARANTINE"}


@pytest.mark.parametrize("version", [OLD, NEW])
def test_each_hint_sends_the_report_and_wakes_once(ws, server, version):
    server.install(ws, version)
    ws.configure(pickup=ON | {"real_wake_enabled": True})
    ws.cli("promise", "add", "ring the bank")
    for hint in HINTS:
        report(ws, hint, schedule_id=server.add(state="finished"), relay_hints={hint: True})

    ws.settle()
    ws.tick()

    assert [collected(ws, hint)["agent_relay"]["reason"] for hint in HINTS] == HINTS
    assert sorted(call[1].split()[1] for call in server.calls("--cron")) == sorted(HINTS)
    assert all("ring the bank" in call[1] for call in server.calls("--cron"))
    assert (len(server.calls("--sendfile")), ws.notices("relay")) == (4, [])


@pytest.mark.parametrize(
    ("enabled", "how", "wakes", "notices"),
    [(False, {}, 0, 1), (True, {"broken": "--cron"}, 0, 1), (True, {"dies_after": "--cron"}, 1, 0)],
)
def test_a_relay_is_one_wake_or_else_a_notice(ws, server, enabled, how, wakes, notices):
    server.install(ws).misbehave(**how)
    ws.configure(pickup={"real_wake_enabled": enabled}, teams={"people": {"agent": "external"}})
    dispatch(ws, "people")
    report(ws, relay_hints={"blocked": True})

    ws.settle()

    assert (ws.state("t"), len(server.schedules()), len(ws.notices("relay"))) == ("done", wakes, notices)
    assert len(server.calls("--sendfile")) == enabled


def test_racing_ticks_close_out_and_wake_once(ws, server):
    server.install(ws)
    ws.configure(pickup=ON | {"real_wake_enabled": True})
    report(ws, schedule_id=server.add(state="finished"), relay_hints={"blocked": True})

    assert [tick.wait() for tick in [ws.spawn() for _ in range(3)]] == [0] * 3
    ws.settle()

    assert (len(server.calls("--cron")), len(server.calls("--sendfile"))) == (1, 1)
    assert ws.events() == ["t.collector_result.json", "t.done", "t.result.json"]


@pytest.mark.parametrize("ours", [True, False])
def test_a_kill_at_any_write_ends_in_one_closeout_and_one_wake(make_workspace, ours):
    def server_of(ws):
        return Server(f"{ws.root}-cokacdir")

    def arrange(ws):
        server = server_of(ws).install(ws)
        ws.configure(pickup=ON | {"real_wake_enabled": True})
        if ours:
            dispatch(ws, "bot")
        else:
            ws.tick()
            server.add()
        report(ws, schedule_id=server.move("finished"), relay_hints={"blocked": True})

    def measure(ws):
        calls = {flag: len(server_of(ws).calls(flag)) for flag in ("--cron", "--sendfile")}
        return outcome(ws) | calls | {"verdict": collected(ws)["verdict"]}

    expected, points = sweep(make_workspace, arrange, lambda ws: ws.settle(), measure=measure, share=3, shares=8)

    assert (expected["verdict"], expected["--cron"], expected["--sendfile"]) == ("WAKE_BUILT", 1 + ours, 1)
    assert "t.done" in expected["events"]
    assert points > 20


def test_a_preview_says_why_nothing_is_picked_up_without_an_epoch(ws):
    ws.configure(pickup={"driver_enabled": True})
    assert "activation_epoch" not in ws.cli("--dry-run").out

    ws.write("memory/events/theirs.result.json", '{"status": "ok"}')

    assert "With no pickup.activation_epoch" in ws.cli("--dry-run").out
