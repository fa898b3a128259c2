from datetime import datetime

import pytest


@pytest.fixture
def tick_at(ws, clock):
    def tick(moment):
        clock.set(datetime.fromisoformat(moment))
        return ws.tick()

    return tick


def reasons(actions, target):
    return [action["reason"] for action in actions if action["kind"] == "firing" and action["to"] == target]


def test_a_schedule_fires_once_when_its_time_comes(ws, held, tick_at, causes):
    ws.configure(timezone="Asia/Seoul")
    held({"schedule": "0 9 * * *"}, {"schedule": "0 0 * * *", "timezone": "UTC", "overlap": "queue"})
    tick_at("2027-01-04T08:58+09:00")
    assert causes() == {}

    tick_at("2027-01-04T09:00:10+09:00")
    ws.cli("cancel", "p-1")
    ws.tick()

    assert list(causes()) == ["p-1"]


def test_the_preview_shows_the_run_and_writes_nothing(ws, held, tick_at, clock):
    held({"schedule": "@hourly"})
    tick_at("2027-01-04T08:30Z")
    clock.advance(1800)
    before = ws.snapshot()

    preview = ws.json("--dry-run")["actions"]

    assert ws.snapshot() == before
    assert preview[0]["reason"].startswith("schedule '@hourly' at 2027-01-04T09:00+00:00")
    assert ws.tick() == preview


@pytest.mark.parametrize(
    ("schedule", "start", "fired"),
    [
        ("30 2 * * *", "2027-03-14T05:00Z", "2027-03-14T03:00-04:00"),
        ("30 1 * * *", "2027-11-07T04:00Z", "2027-11-07T01:30-04:00"),
    ],
)
def test_a_fixed_time_fires_once_across_a_clock_change(ws, held, tick_at, clock, causes, schedule, start, fired):
    held({"schedule": schedule, "timezone": "America/New_York"})
    tick_at(start)
    for _ in range(24):
        clock.advance(600)
        ws.tick()
        ws.cli("cancel", "p-1", code=None)

    assert causes() == {"p-1": f"schedule '{schedule}' at {fired}"}


def test_after_an_outage_only_the_latest_is_caught_up_or_none(held, tick_at, causes):
    held({"schedule": "0 * * * *"})
    held({"schedule": "0 * * * *", "catch_up": "none"}, name="q")
    tick_at("2027-01-04T08:30Z")

    actions = tick_at("2027-02-04T11:20Z")
    assert causes() == {"p-1": "schedule '0 * * * *' at 2027-02-04T11:00+00:00"}
    assert reasons(actions, "skipped") == ["it was missed by 20m (catch_up: none)"]

    tick_at("2027-02-05T12:01Z")
    assert causes()["q-1"] == "schedule '0 * * * *' at 2027-02-05T12:00+00:00"


def test_an_overlap_is_skipped_and_says_so(ws, held, tick_at, causes):
    held({"schedule": "@hourly"})
    tick_at("2027-01-04T08:30Z")
    tick_at("2027-01-04T09:00:01Z")

    assert reasons(tick_at("2027-01-04T10:00:01Z"), "skipped") == ["p-1 has not ended (overlap: skip)"]
    ws.cli("cancel", "p-1")
    ws.tick()
    assert list(causes()) == ["p-1"]


def test_one_overlap_is_queued_until_the_run_has_ended(ws, held, tick_at, causes):
    held({"schedule": "@hourly", "overlap": "queue", "catch_up": "none"})
    for moment in ("08:30", "09:00:01", "10:00:01", "11:00:01", "11:30"):
        tick_at(f"2027-01-04T{moment}Z")
    assert len(ws.json("status")["triggered"]) == 1
    assert "overlap: queue" in ws.cli("status").out

    ws.cli("cancel", "p-1")
    ws.tick()

    assert causes()["p-2"].endswith("11:00+00:00")
    assert (len(causes()), ws.json("status")["triggered"]) == (2, [])


def test_a_clock_that_goes_back_repeats_nothing_unless_it_was_far_off(ws, held, tick_at, causes):
    held({"schedule": "@hourly", "overlap": "queue"})
    for moment in ("08:30", "09:00:01", "08:50", "09:00:01"):
        tick_at(f"2027-01-04T{moment}Z")
    assert (list(causes()), ws.json("status")["triggered"]) == (["p-1"], [])
    ws.cli("cancel", "p-1")

    tick_at("2026-01-04T08:50Z")
    tick_at("2026-01-04T09:00:01Z")

    assert causes()["p-2"].endswith("2026-01-04T09:00+00:00")


def test_a_pause_or_a_typo_delays_a_firing_and_an_edit_does_not_repeat_it(ws, held, tick_at, causes):
    held({"schedule": "@hourly"})
    tick_at("2027-01-04T08:30Z")
    ws.cli("pause")
    assert "paused" in reasons(tick_at("2027-01-04T09:00:01Z"), "waiting")[0]
    ws.write("pipelines/p.yaml", "steps: [")
    ws.cli("resume")
    ws.tick()
    assert "valid again" in ws.json("status")["triggered"][0]["reason"]

    held({"schedule": "@hourly"}, description="mended")
    ws.tick()
    ws.cli("cancel", "p-1")
    held({"schedule": "0 * * * *"})
    ws.tick()

    assert list(causes()) == ["p-1"]


def test_a_removed_trigger_takes_its_waiting_firing_along(ws, held, tick_at, causes):
    held({"schedule": "@hourly"})
    ws.cli("pause")
    tick_at("2027-01-04T08:30Z")
    tick_at("2027-01-04T09:30Z")
    held()

    assert reasons(ws.tick(), "skipped") == ["its trigger was removed"]
    ws.cli("resume")
    tick_at("2027-01-04T12:30Z")
    assert causes() == {}


def test_a_run_that_no_day_can_afford_is_one_notice(ws, tick_at, causes):
    ws.configure(teams={"script": {"command": ["true"]}}, limits={"daily_tokens": 10})
    prompt = {"id": "a", "target_team": "script", "task_desc": "Work.", "allow_no_scope": True}
    ws.pipeline(prompt, triggers=[{"schedule": "@hourly"}])
    for moment in ("08:30", "09:01", "10:01"):
        tick_at(f"2027-01-04T{moment}Z")

    assert causes() == {}
    assert ["was not started" in notice["text"] for notice in ws.notices("problem")] == [True]
