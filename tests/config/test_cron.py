from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.config.cron import latest_firing, next_firing
from tests.support.outside_data import shared_rows
from tests.support.workspace import step

# Shifts of an hour and of half an hour, at night and at midnight, both ways.
CHANGES = [
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Sao_Paulo", "2017-10-15T03:00Z"),
    ("America/Sao_Paulo", "2018-02-18T02:00Z"),
    ("America/Havana", "2022-11-06T05:00Z"),
]
MINUTES = {"*": range(60), "*/20": (0, 20, 40), "0": (0,), "15,45": (15, 45), "30": (30,)}
HOURS = {"*": range(24), "*/2": range(0, 24, 2), "0": (0,), "1": (1,), "2": (2,), "1-3": (1, 2, 3), "23": (23,)}


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def cron_daemon(minute, hour, zone, start):
    """Wakes each minute. A fixed-time job runs for each reading that the clock reaches or passes for the first time."""
    fixed = "*" not in minute + hour
    reached = datetime.fromtimestamp(start, zone).replace(tzinfo=None)
    for at in range(start + 60, start + 4 * 86400, 60):
        wall = datetime.fromtimestamp(at, zone).replace(tzinfo=None)
        passed = [reached + timedelta(minutes=n + 1) for n in range(int((wall - reached).total_seconds() // 60))]
        reached = max(reached, wall)
        if any(t.minute in MINUTES[minute] and t.hour in HOURS[hour] for t in (passed if fixed else [wall])):
            yield at


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@given(st.sampled_from(list(MINUTES)), st.sampled_from(list(HOURS)), st.integers(-3 * 3600, 2 * 3600))
def test_it_agrees_with_a_daemon_that_wakes_each_minute(zone, change, minute, hour, offset):
    after = seconds(change) + offset
    firings = cron_daemon(minute, hour, ZoneInfo(zone), int(seconds(change)) - 4 * 3600)

    assert next_firing(f"{minute} {hour} * * *", zone, after) == next(at for at in firings if at > after)


def test_list_gives_the_answers_of_other_cron_libraries(ws):
    rows = shared_rows("data/cron-cases.jsonl")
    for row in rows:
        ws.pipeline(step("a"), triggers=[{"schedule": row["expr"], "timezone": row["tz"]}])
        (listed,) = ws.json("list", "--at", row["after"])["pipelines"]
        assert (listed["valid"], listed["next_run"]) == (True, row["next"]), row
    assert rows


@pytest.mark.parametrize(
    ("schedule", "latest"), [("* * * * *", "2030-06-05T12:34Z"), ("0 9 29 2 *", "2028-02-29T09:00Z")]
)
def test_the_latest_firing_is_found_across_years(schedule, latest):
    known = datetime(2020, 2, 29, 9, tzinfo=UTC).timestamp()

    assert latest_firing(schedule, "UTC", known, seconds("2030-06-05T12:34:56Z")) == seconds(latest)


def test_list_gives_the_earliest_schedule_and_reads_a_bare_time_in_the_workspaces_zone(ws):
    ws.configure(timezone="Asia/Seoul")
    ws.pipeline(step("a"), triggers=[{"schedule": "@Daily"}, {"schedule": "0 9 * * *", "timezone": "Europe/Paris"}])
    ws.pipeline(step("a"), name="q", triggers=[{"event": "*.done"}])

    def listed(at):
        return [entry["next_run"] for entry in ws.json("list", "--at", at)["pipelines"]]

    assert listed("2027-01-04T16:59") == ["2027-01-04T09:00:00+01:00", None]
    assert listed("2027-01-04T17:00") == ["2027-01-05T00:00:00+09:00", None]
    assert "such as" in ws.cli("list", "--at", "tomorrow", code=2).err
    assert "years" in ws.cli("list", "--at", "9999-12-31", code=1).err


@pytest.mark.parametrize(
    ("trigger", "severity", "words"),
    [
        ({"schedule": "0 0 9 * * *"}, "error", "five fields"),
        ({"schedule": "@reboot"}, "error", "@hourly"),
        ({"schedule": ""}, "error", "five fields"),
        ({"schedule": "0 25 * * *"}, "error", "'25' is not a valid hour"),
        ({"schedule": "0 9 * * fri-mon"}, "error", "weekday"),
        ({"schedule": "0 0 30 2 *"}, "warning", "never fires"),
        ({"schedule": "1," * 300 + "1 * * * *"}, "error", "limit"),
        ({"event": "memory/events/task-*.done"}, "error", "write 'task-*.done'"),
        ({"event": "deploy"}, "error", "write 'deploy.done'"),
        ({"event": "a.done.notified"}, "error", "write 'a.done'"),
        ({"event": "{1..9999}.done"}, "error", "cannot be used"),
        ({"event": "*.done", "catch_up": "none"}, "warning", "only to a schedule"),
    ],
)
def test_validate_names_the_line_and_the_fix(ws, trigger, severity, words):
    lines = ws.pipeline(step("a"), triggers=[trigger]).read_text().splitlines()

    (finding,) = ws.json("validate", code=int(severity == "error"))["findings"]

    assert finding["severity"] == severity
    assert words in finding["message"]
    assert finding["rule"] in lines[finding["line"] - 1]
