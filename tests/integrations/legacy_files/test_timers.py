import fcntl
import json
import os
from datetime import UTC, datetime

import pytest

from tests.support.workspace import step

TIMERS = "memory/task-timers.json"
RUNNING = {"team_id": "script", "status": "running", "colour": "blue"}


@pytest.fixture(autouse=True)
def _noon(clock):
    clock.set(datetime(2030, 3, 4, 12, 0, 1, tzinfo=UTC))


def waits(ws):
    ws.pipeline(step("a"))
    ws.cli("run", "p")
    return ws.state("p-1.a") == "queued"


@pytest.mark.parametrize(
    "document",
    [
        {"old-1": RUNNING, "version": 2},
        {"tasks": {"old-1": RUNNING}, "meta": {"version": 2}},
        [RUNNING | {"task_id": "old-1"}],
        {"tasks": [RUNNING | {"task_id": "old-1"}]},
    ],
)
def test_a_running_timer_keeps_its_team_busy_until_its_marker(ws, document):
    before = ws.write(TIMERS, "\ufeff" + json.dumps(document)).read_bytes()

    assert waits(ws)
    assert "old-1" in ws.show("p-1.a")["reason"]

    ws.write("memory/events/old-1.done.notified", "")
    ws.settle()
    assert ws.state("p-1") == "succeeded"
    assert (ws / TIMERS).read_bytes() == before
    assert ws.notices("warning") == []


def test_an_old_timer_lets_go_with_one_notice(ws, clock):
    ws.configure(pickup={"timer_max_age_minutes": 30})
    ws.write(TIMERS, json.dumps({"old-1": RUNNING}))
    assert waits(ws)

    clock.advance(31 * 60)
    ws.settle()
    ws.tick()

    assert ws.state("p-1") == "succeeded"
    assert [notice["subject"] for notice in ws.notices("warning")] == ["old-1"]


def test_a_file_in_mid_rewrite_frees_nobody(ws, clock):
    ws.write(TIMERS, json.dumps({"old-1": RUNNING}))
    assert waits(ws)

    now = datetime(2030, 3, 4, 12, 0, 1, tzinfo=UTC).timestamp()
    os.utime(ws.write(TIMERS, '{"old-1": {"te'), (now, now))
    ws.tick()

    assert (ws.state("p-1.a"), ws.notices("warning")) == ("queued", [])


@pytest.mark.parametrize("text", ['{"old-1": {"crew": "script", "state": "running"}}', '"running"', "{nope"])
def test_an_unknown_shape_is_said_and_not_guessed_at(ws, text):
    ws.write(TIMERS, text)

    assert not waits(ws)
    ws.tick()

    assert len(ws.notices("warning")) == 1
    (found,) = [check for check in ws.json("doctor", code=None)["checks"] if check["name"] == "task-timers"]
    assert found["status"] == "warning"
    assert "team_id" in found["fix"]


def test_outside_work_counts_toward_the_day_as_an_estimate(ws, clock):
    def timer(start, end=None):
        return (
            RUNNING | {"start_time": f"2030-03-{start}:00+00:00"} | ({"status": "done", "end_time": end} if end else {})
        )

    timers = {
        "yesterday": timer("03T10:00", "2030-03-03T11:00:00Z"),
        "over-midnight": timer("03T23:00", "2030-03-04T00:05:00Z"),
        "now": timer("04T11:50"),
    }
    ws.configure(limits={"estimated_tokens_per_minute": 100})
    ws.write(TIMERS, json.dumps(timers))

    ws.tick()
    clock.advance(120)
    ws.tick()
    ws.write(TIMERS, json.dumps(timers | {"now": timer("04T11:50", "2030-03-04T12:02:00Z")}))
    clock.advance(600)
    ws.tick()

    tokens = ws.json("status")["tokens"]
    assert (tokens["used_today"], tokens["estimated"], tokens["by_team"]["script"]["used"]) == (1700, 1700, 1700)
    assert "1,700 are an estimate" in ws.cli("doctor", code=None).out


def test_a_tick_gives_way_to_an_older_schedulers_lock(ws, monkeypatch):
    monkeypatch.setattr("reconciler.engine.reconciler._PASS_PATIENCE_S", 0.05)
    ws.configure(paths={"global_lock": "old/scheduler.lock"}, pickup={"driver_enabled": True, "activation_epoch": 1})
    lock = ws.write("old/scheduler.lock", "4242\n")
    ws.write("memory/events/theirs.result.json", "{}")

    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert ws.tick() == []
        assert lock.read_text() == "4242\n"
        fcntl.flock(held, fcntl.LOCK_UN)
        assert ws.tick()

        # A script that waits on the file it opened must still be waiting on the lock that we take.
        assert os.path.samestat(os.fstat(held.fileno()), lock.stat())
