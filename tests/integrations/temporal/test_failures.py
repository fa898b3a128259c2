import signal
import subprocess
import sys

import pytest

from reconciler.process import claims
from tests.support.crashing import sweep
from tests.support.temporal import free_port
from tests.support.workspace import eventually, is_alive, step, until_exists


def overlap_script(ws):
    """The first attempt never ends. The second fails if the first is still there."""
    first = f"echo $$ > {ws / 'pid'}; trap '' TERM; while :; do sleep 0.1; done"
    return f"if [ $RECONCILE_ATTEMPT = 1 ]; then {first}; else ! kill -0 $(cat {ws / 'pid'}); fi"


@pytest.mark.sampled(0)
@pytest.mark.parametrize("fate", ["killed", "frozen", "cut off"])
def test_a_lost_workers_agent_is_gone_before_the_next_attempt(farm, ws, fate):
    ws.configure(temporal={"heartbeat_timeout_seconds": 4})
    cable = farm.cable()
    lost = farm.worker(address=cable.address)
    farm.run(overlap_script(ws))
    eventually(lambda: ws.lines("pid"))

    if fate == "cut off":
        cable.whole.clear()
    else:
        lost.process.send_signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
    ws.tick_until(lambda: ws.show("p-1.a")["attempt"] == 2)
    assert not is_alive(int(ws.lines("pid")[0]))

    # It comes back with its late word on the first attempt, or another takes its place.
    cable.whole.set()
    farm.worker() if fate == "killed" else lost.process.send_signal(signal.SIGCONT)
    ws.settle()

    shown = ws.show("p-1.a")
    assert (shown["state"], shown["attempt"]) == ("done", 2)
    assert "lost contact" in shown["attempts"][0]["failure"]["detail"]


def test_a_worker_that_is_shut_down_stops_its_agent_and_says_so(farm, ws):
    leaving = farm.worker()
    farm.run(overlap_script(ws))
    eventually(lambda: ws.lines("pid"))

    leaving.process.terminate()
    assert leaving.process.wait() == 0
    farm.worker()
    ws.settle()

    assert ws.state("p-1.a") == "done"
    assert "was shut down" in ws.show("p-1.a")["attempts"][0]["failure"]["detail"]


def test_a_workflow_terminated_by_hand_is_outwaited(farm, ws):
    ws.configure(temporal={"heartbeat_timeout_seconds": 4})
    farm.worker()
    farm.run(overlap_script(ws))
    eventually(lambda: ws.lines("pid"))

    [name] = eventually(lambda: farm.server.workflow_ids(farm.queue))
    farm.server.workflow("terminate", "--workflow-id", name)
    ws.settle()

    assert (ws.state("p-1.a"), ws.show("p-1.a")["attempt"]) == ("done", 2)


def test_a_step_that_ends_while_the_server_and_the_relay_are_dead_ran_once(farm, ws, own_server):
    ws.configure(temporal={"heartbeat_timeout_seconds": 120})
    worker = farm.worker()
    farm.run(f"echo a >> trace; echo before; {until_exists('go')}; echo after; touch over")
    ws.tick_until(lambda: "before" in ws.cli("logs", "p-1.a").out)

    own_server.kill()
    farm.until_reason(f"Temporal at {own_server.address} is unavailable")
    claims.kill(ws / "state/jobs" / (ws / "state/remote/relay").read_text())
    (worker / "go").touch()
    eventually((worker / "over").exists)
    own_server.start()
    ws.settle()

    assert (ws.state("p-1.a"), (worker / "trace").read_text()) == ("done", "a\n")
    assert ws.cli("logs", "p-1.a").out == "before\nafter\n"


def test_a_server_that_has_forgotten_the_attempt_makes_it_a_persons_call(farm, ws, own_server):
    farm.run("true")
    farm.until_reason("waits for a free Temporal worker")

    own_server.kill()
    own_server.start(database="another.db")
    ws.settle()

    assert ws.state("p-1.a") == "escalated"
    assert "Temporal no longer knows" in ws.show("p-1.a")["reason"]


def test_while_temporal_is_down_local_work_goes_on_and_remote_work_waits(ws):
    pytest.importorskip("temporalio")
    address = f"127.0.0.1:{free_port()}"
    ws.configure(teams={"farm": {"task_queue": "farm"}}, temporal={"address": address})
    ws.pipeline(step("remote", target_team="farm"), step("local"))

    ws.cli("run", "p")
    ws.tick_until(lambda: ws.state("p-1.local") == "done" and "unavailable" in ws.show("p-1.remote")["reason"])

    assert f"Temporal at {address} is unavailable (Connection refused)" in ws.show("p-1.remote")["reason"]
    tick = subprocess.run([sys.executable, "-X", "importtime", "-m", "reconciler"], cwd=ws.root, capture_output=True)
    assert b"reconciler.integrations.temporal.spool" in tick.stderr
    assert b"temporalio" not in tick.stderr
    assert address in ws.cli("doctor", code=1).out
    assert address in ws.cli("worker", "--task-queue", "farm", code=1).err
    assert "invalid port" in ws.cli("worker", "--task-queue", "farm", "--address", "127.0.0.1:x", code=1).err
    ws.cli("cancel", "p-1")
    ws.settle()
    assert ws.state("p-1.remote") == "cancelled"


def test_a_kill_of_the_reconciler_at_any_write_runs_the_step_once(farm, make_workspace):
    farm.worker()

    def arrange(ws):
        ws.configure(teams={"farm": {"task_queue": farm.queue}}, temporal={"address": farm.server.address})
        ws.pipeline(
            {"id": "a", "target_team": "farm", "run": ["sh", "-c", f"echo a >> {ws / 'trace'}"]},
            gates=[{"id": "ok", "approval": "each_run"}],
        )
        ws.write("state/gates/p-1.ok.approved", "")

    def drive(ws):
        if ws.cli("show", "p-1", code=None).code:
            ws.cli("run", "p")
        ws.settle()

    expected, points = sweep(make_workspace, arrange, drive, share=1, shares=4)

    assert (expected["starts"], expected["runs"]) == (["a"], {"p-1": "succeeded"})
    assert points > 20
