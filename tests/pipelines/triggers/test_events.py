import os
import time

import pytest

from reconciler.pipelines.controllers import firings
from tests.support.crashing import outcome, sweep
from tests.support.workspace import eventually, step


def mark(ws, name, content=""):
    time.sleep(0.012)  # File times move in steps of a kernel tick.
    path = ws.write(f"memory/events/{name}", content)
    time.sleep(0.012)
    return path


def facts(path):
    return path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_ino


def test_a_marker_starts_one_run_that_knows_its_task_and_stays_untouched(ws):
    echo = {"id": "a", "target_team": "script", "run": ["sh", "-c", 'echo "$0" >> trace', "{{ event.task }}"]}
    ws.pipeline(echo, triggers=[{"event": "task-*.done"}, {"event": "{task,job}-7.done"}])
    ws.tick()
    marker = mark(ws, "task-7.done", '\ufeff{"team_id": "dev1", "summary": "shipped"}\r\n')
    mark(ws, "other.done", b"\xff not JSON")
    before = facts(marker)

    ws.settle()
    ws.settle()

    assert (ws.lines(), facts(marker)) == (["task-7"], before)
    texts = {notice["subject"]: notice["text"] for notice in ws.notices("completion")}
    assert (texts["task-7"], texts["other"]) == ("task-7 (dev1) done: shipped", "other done")
    assert len(ws.notices()) == 3


def test_eight_ticks_at_once_consume_each_marker_once(ws, held, causes):
    held({"event": "*.done"})
    ws.tick()
    for number in range(5):
        mark(ws, f"t{number}.done")

    assert [tick.wait() for tick in [ws.spawn() for _ in range(8)]] == [0] * 8

    assert causes() == {f"p-{number + 1}": f"event t{number}.done" for number in range(5)}
    assert len(ws.notices("completion")) == 5


def test_a_renamed_marker_is_the_same_event(ws, held, causes):
    held({"event": "*.done"})
    ws.tick()
    mark(ws, "early.done").rename(ws / "memory/events/early.done.notified")
    late = mark(ws, "late.done")
    ws.tick()
    late.rename(ws / "memory/events/late.done.notified")
    ws.tick()
    mark(ws, "late.done")
    ws.tick()

    assert sorted(causes().values()) == ["event early.done", "event late.done"]
    assert [notice["subject"] for notice in ws.notices("completion")] == ["late"]


def test_old_markers_never_fire(ws, held, causes):
    held({"event": "*.done"})
    mark(ws, "before.done")
    os.utime(mark(ws, "future.done"), (time.time() + 999,) * 2)
    ws.tick()
    os.utime(mark(ws, "restored.done"), (1e9, 1e9))
    mark(ws, "before.done.notified")
    ws.tick()

    assert (causes(), ws.notices()) == ({}, [])


def test_a_trigger_counts_from_when_it_was_saved(ws, held, causes):
    ws.tick()
    mark(ws, "seen.done")
    ws.tick()
    mark(ws, "unseen.done")
    held({"event": "*.done"})
    mark(ws, "new.done")
    ws.tick()

    assert causes() == {"p-1": "event new.done"}
    assert len(ws.notices("completion")) == 3


def test_links_pipes_and_odd_names_are_refused_once(ws, held, causes):
    held({"event": "*.done"})
    ws.tick()
    events = mark(ws, "-rf $(x).done").parent
    (events / "link.done").symlink_to(ws.write("elsewhere", ""))
    (events / "dangling.done.notified").symlink_to("nowhere")
    os.mkfifo(events / "pipe.done")
    open(os.fsencode(events) + b"/\xff.done", "w").close()

    refused = [action["reason"] for action in ws.tick() if action["to"] == "refused"]

    assert len(refused) == 5
    assert any("link.done" in reason and "symbolic link" in reason for reason in refused)
    assert (ws.tick(), causes(), len(ws.notices())) == ([], {}, 1)
    (events / "link.done").unlink()
    mark(ws, "link.done")
    ws.tick()
    assert causes() == {"p-1": "event link.done"}


def test_our_own_task_fires_other_pipelines_once_and_never_its_own(ws, held, causes):
    ws.pipeline(step("good"), step("bad", "false"), name="first", triggers=[{"event": "*.done"}])
    held({"event": "first-*.done"})
    ws.cli("run", "first")

    ws.settle()
    mark(ws, "first-1.bad.done")
    ws.settle()

    assert {name: cause for name, cause in causes().items() if name != "first-1"} == {"p-1": "event first-1.good.done"}
    assert len(ws.notices("completion")) == 1


def test_a_marker_for_a_step_that_has_not_run_is_no_event(ws, held, causes):
    held(name="first")
    held({"event": "*.done"})
    ws.cli("run", "first")
    mark(ws, "first-1.a.done")
    ws.tick()

    assert list(causes()) == ["first-1"]


def test_events_past_the_daily_starts_wait_for_the_next_day_up_to_a_limit(ws, held, causes, clock, monkeypatch):
    monkeypatch.setattr(firings, "WAITING_MAX", 2)
    ws.configure(limits={"pipeline_starts_per_day": 2})
    held({"event": "*.done"})
    ws.tick()
    for name in "abcdef":
        mark(ws, f"{name}.done")
    ws.tick()
    assert (len(causes()), len(ws.json("status")["triggered"]), len(ws.notices("problem"))) == (2, 2, 2)

    clock.advance(86400)
    ws.tick()

    assert list(causes().values()) == [f"event {name}.done" for name in "abcd"]


@pytest.mark.parametrize(("overlap", "runs"), [("skip", ["p-1"]), ("queue", ["p-1", "p-2"])])
def test_overlap_applies_to_events_that_ask_for_it(ws, held, causes, overlap, runs):
    held({"event": "*.done", "overlap": overlap})
    ws.tick()
    mark(ws, "a.done")
    mark(ws, "b.done")
    ws.tick()
    assert list(causes()) == ["p-1"]

    ws.cli("cancel", "p-1")
    ws.tick()

    assert list(causes()) == runs


def test_watch_wakes_for_a_marker(ws, held, causes):
    held({"event": "*.done"})
    ws.spawn("watch")
    eventually((ws / "state/health.json").exists)
    mark(ws, "a.done")

    assert eventually(causes) == {"p-1": "event a.done"}


def test_history_is_not_read_again_and_its_cache_is_only_a_cache(ws, held, causes, monkeypatch):
    held({"event": "*.done"})
    for number in range(300):
        os.utime(ws.write(f"memory/events/old{number}.done", ""), (1e9, 1e9))
    ws.tick()
    mark(ws, "a.done")
    ws.settle()
    time.sleep(0.03)
    ws.tick()

    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: (listed.append(os.fsdecode(path)), scandir(path))[1])
    ws.tick()
    assert str(ws / "memory/events") not in listed
    ws.write("memory/events/other.txt", "")
    ws.tick()
    assert str(ws / "memory/events") in listed

    cache = ws / "state/cache/markers.names"
    for name, damaged in (("b", cache.read_bytes()[:-999]), ("c", b"\0\xff"), ("d", b"[]\n")):
        cache.write_bytes(damaged)
        mark(ws, f"{name}.done")
        ws.tick()
    assert list(causes().values()) == [f"event {name}.done" for name in "abcd"]


def test_a_kill_at_any_write_neither_loses_nor_repeats_a_firing(make_workspace, clock):
    def arrange(ws):
        gates = [{"id": "ok", "approval": "each_run"}]
        ws.pipeline(step("a"), gates=gates, triggers=[{"event": "*.done", "overlap": "queue"}])
        ws.pipeline(step("a"), gates=gates, triggers=[{"schedule": "@daily"}], name="q")
        clock.advance(-86400)
        ws.tick()
        clock.advance(86400)
        ws.write("memory/events/a.done.notified", "")
        ws.write("memory/events/b.done", "")
        (ws / "memory/events/c.done").symlink_to("a.done")

    def measure(ws):
        return outcome(ws) | {"waiting": [firing["id"] for firing in ws.json("status")["triggered"]]}

    expected, points = sweep(make_workspace, arrange, lambda ws: ws.settle(), measure=measure)

    assert (expected["runs"], expected["waiting"]) == ({"p-1": "running", "q-1": "running"}, ["p@b"])
    assert points > 10
