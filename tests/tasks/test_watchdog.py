import json
import os
import re
import signal
import subprocess

import pytest

from reconciler.process import claims
from reconciler.store.context import Clock
from tests.support.crashing import sweep
from tests.support.workspace import eventually, is_alive, step, until_exists

HANGS_ONCE = f"[ $RECONCILE_ATTEMPT = 2 ] || {{ echo $$ > pid; {until_exists('go')}; }}"


def deaths(ws):
    return [json.loads(line) for line in ws.lines("memory/logs/watchdog-deaths.jsonl")]


def start(ws, script=HANGS_ONCE, *more, attempts=2):
    ws.pipeline(step("a", script, attempts=attempts), *more)
    ws.cli("run", "p")
    return int(eventually(lambda: ws.lines("pid"))[0])


def states_of(ws, task):
    lines = (json.loads(line) for line in ws.lines("state/ledger.jsonl"))
    actions = [action for line in lines for action in line.get("actions", ())]
    return [action["to"] for action in actions if (action["kind"], action["subject"]) == ("task", task)]


def test_a_stalled_attempt_goes_down_the_ladder_and_is_dispatched_again(ws, clock):
    ws.configure(watchdog={"stop_grace_seconds": 0.1})
    pid = start(ws, f"trap '' TERM; [ $RECONCILE_ATTEMPT = 2 ] || (setsid sleep 600 & echo $! > child); {HANGS_ONCE}")
    clock.advance(590)
    assert ws.tick() == []

    clock.advance(20)
    ws.settle()

    assert not is_alive(pid)
    assert not is_alive(int(ws.lines("child")[0]))
    ladder = ["running", "diagnosing", "stopping", "draining", "killing", "unscheduling", "closing", "queued"]
    assert states_of(ws, "p-1.a")[2:10] == ladder
    assert (ws.state("p-1"), ws.lines()) == ("succeeded", ["a", "a"])
    [death] = deaths(ws)
    assert (death["task_id"], death["team"]) == ("p-1.a", "script")
    assert re.fullmatch(r"heartbeat_stale_6\d\ds", death["reason"])
    assert death["heartbeat_age_s"] > 600
    assert len(ws.notices("death")) == 1


def test_an_agent_is_asked_to_stop_before_it_is_killed(ws, clock):
    start(ws, f"trap 'echo saved >> trace; exit 1' TERM; {HANGS_ONCE}")
    clock.advance(700)
    ws.settle()

    assert ws.lines() == ["a", "saved", "a"]


@pytest.mark.parametrize("sign", ["state/logs/p-1.a@1.log", "state/exchange/p-1.a@1/heartbeat", "src/deep/new.py"])
def test_output_a_heartbeat_and_a_changed_file_are_each_life(ws, clock, sign):
    start(ws)
    clock.advance(700)
    now = Clock().now()
    os.utime(ws.write(sign, "x"), (now, now))

    ws.tick()

    assert (ws.show("p-1.a")["attempt"], ws.state("p-1.a"), deaths(ws)) == (1, "running", [])


@pytest.mark.parametrize("seconds", [8 * 3600, -8 * 3600])
def test_a_clock_jump_or_a_suspend_kills_nobody_and_the_watchdog_goes_on(ws, clock, seconds):
    pid = start(ws)
    clock.jump(seconds)
    ws.tick()
    assert is_alive(pid)
    assert deaths(ws) == []

    clock.advance(700)
    ws.settle()
    assert len(deaths(ws)) == 1


def test_queued_and_finished_work_is_never_stalled(ws, clock):
    ws.configure(teams={"script": {"slots": 1}})
    pid = start(ws, HANGS_ONCE, step("b"))
    ws.write("go", "")
    eventually(lambda: not is_alive(pid) and claims.probe(ws / "state/jobs/p-1.a@1").phase == "ended")

    clock.advance(5000)
    ws.settle()

    assert (ws.state("p-1"), ws.lines(), deaths(ws)) == ("succeeded", ["a", "b"], [])


def test_an_agent_that_reports_and_then_hangs_is_closed_out(ws, clock):
    pid = start(ws, f"""echo '{{"status": "ok", "summary": "all there"}}' > $RECONCILE_RESULT; {HANGS_ONCE}""")
    ws.tick()
    assert ws.state("p-1.a") == "running"

    clock.advance(61)
    ws.settle()

    assert not is_alive(pid)
    assert (ws.state("p-1.a"), ws.show("p-1.a")["reason"], ws.lines(), deaths(ws)) == ("done", "all there", ["a"], [])


def test_a_killed_supervisor_is_a_death_and_its_leftovers_end_before_the_next_attempt(ws):
    pid = start(
        ws,
        f"[ $RECONCILE_ATTEMPT = 1 ] || ! grep -qs '^State:.[RS]' /proc/$(cat pid)/status; a=$?; {HANGS_ONCE}; exit $a",
    )
    job = ws / "state/jobs/p-1.a@1"
    os.kill(claims.probe(job).holder.pid, signal.SIGKILL)
    eventually(lambda: claims.probe(job).phase == "lost")
    assert is_alive(pid)

    ws.settle()

    assert (ws.state("p-1"), [death["reason"] for death in deaths(ws)]) == ("succeeded", ["process_gone"])


def test_a_reused_pid_is_never_signalled(ws):
    start(ws)
    job = ws / "state/jobs/p-1.a@1"
    holder = claims.probe(job).holder
    os.kill(holder.pid, signal.SIGKILL)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        # A pid is never given out twice within one tick of the clock, but these two may have begun in the same one.
        claim = job.read_text().replace(f'"start": {holder.start}', f'"start": {holder.start - 1}')
        job.write_text(claim.replace(f'"pid": {holder.pid}', f'"pid": {bystander.pid}'))
        ws.settle()
        assert bystander.poll() is None
    assert ws.state("p-1") == "succeeded"


def test_words_in_the_output_are_no_cause(ws):
    ws.pipeline(step("a", "echo 'usage limit reached; prompt is too long; invalid API key'; exit 1"))
    ws.cli("run", "p", "--wait", code=1)

    assert [death["reason"] for death in deaths(ws)] == ["error_crash"]


@pytest.mark.parametrize("share", range(2))
def test_a_kill_anywhere_on_the_ladder_changes_nothing(make_workspace, clock, share):
    def arrange(ws):
        clock.of_day = clock.of_uptime = 0
        start(ws, attempts=1)
        clock.advance(700)

    expected, _ = sweep(make_workspace, arrange, lambda ws: ws.settle(), share=share, shares=2)

    assert (expected["starts"], expected["deaths"], expected["runs"]) == (["a"], 1, {"p-1": "failed"})


def test_a_silent_process_that_uses_the_cpu_is_alive_until_it_stops_doing_so(ws):
    ws.configure(watchdog={"stale_seconds": 1.5}, limits={"attempts_per_step": 1})
    # The work is done by short-lived grandchildren, as in a build.
    work = "timeout 4 sh -c 'while :; do head -c 5000000 /dev/zero | cksum >/dev/null; sleep 0.02; done'"
    ws.pipeline(step("a", f"{work}; echo built >> trace; sleep 600"))
    ws.cli("run", "p", "--wait", code=1)

    assert ws.lines() == ["a", "built"]
    assert [death["reason"][:15] for death in deaths(ws)] == ["heartbeat_stale"]


def test_a_step_with_its_own_timeout_is_never_stale(ws, clock):
    ws.pipeline(step("a", until_exists("go"), timeout_minutes=600))
    ws.cli("run", "p")
    eventually(ws.lines)
    clock.advance(5000)
    ws.tick()

    assert (ws.state("p-1.a"), deaths(ws)) == ("running", [])
