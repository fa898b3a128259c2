import base64
import json
import random
import zlib

from tests.support.workspace import eventually, is_alive, step, until_exists


def payloads_in(value):
    """The bytes of every payload in a history, unpacked."""
    if isinstance(value, dict) and "data" in value:
        data = base64.b64decode(value["data"])
        yield zlib.decompress(data) if base64.b64decode(value["metadata"]["encoding"]) == b"binary/zlib" else data
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from payloads_in(each)


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def test_steps_run_in_the_workers_folder_and_only_the_reconciler_retries(farm, ws):
    worker = farm.worker()
    reports = """echo 안녕; echo '{"summary": "made it", "tokens": 7}' > $RECONCILE_RESULT"""
    ws.pipeline(
        step("a", reports, target_team="farm"),
        step("b", "echo '{{ steps.a.summary }}' > got", target_team="farm", depends_on="a"),
        step("fails", "echo no luck; exit 3", target_team="farm", depends_on="b", attempts=2),
        step("local"),
    )

    ws.cli("run", "p", "--wait", code=1)

    assert ws.step_states() == {"a": "succeeded", "b": "succeeded", "fails": "failed", "local": "succeeded"}
    assert ((worker / "trace").read_text().split(), ws.lines()) == (["a", "b", "fails", "fails"], ["local"])
    assert (worker / "got").read_text() == "made it\n"
    assert (ws.show("p-1.a")["tokens"], ws.cli("logs", "p-1.a").out) == (7, "안녕\n")
    assert "exit 3: no luck" in ws.show("p-1.fails")["reason"]
    eventually(lambda: len(farm.server.workflow_ids(farm.queue)) == 4)
    assert [name.rpartition("/")[0] for name in farm.server.workflow_ids(farm.queue)] == [
        f"workspace/p-1.{key}" for key in ("a@1", "b@1", "fails@1", "fails@2")
    ]


def test_logs_and_cancel_work_while_it_runs(farm, ws):
    worker = farm.worker()
    farm.run("echo begun; echo $$ > pid; trap 'echo saved; exit 1' TERM; while :; do sleep 0.1; done")
    ws.tick_until(lambda: "begun" in ws.cli("logs", "p-1.a").out)
    assert "runs on worker" in ws.show("p-1.a")["reason"]

    ws.cli("cancel", "p-1.a")
    ws.settle()

    assert ws.state("p-1.a") == "cancelled"
    assert not is_alive(pid_in(worker / "pid"))
    assert "saved" in ws.cli("logs", "p-1.a").out


def test_with_no_worker_it_waits_past_its_timeout_and_can_be_cancelled(farm, ws, clock):
    farm.run("touch ran", timeout_minutes=1)
    farm.until_reason(f"waits for a free Temporal worker on the queue {farm.queue}")
    clock.advance(7200)
    ws.tick()
    assert (ws.state("p-1.a"), ws.show("p-1.a")["attempt"]) == ("running", 1)

    ws.cli("cancel", "p-1")
    ws.settle()
    worker = farm.worker()
    farm.run("true")
    ws.settle()

    assert (ws.state("p-1.a"), ws.state("p-2.a")) == ("cancelled", "done")
    assert not (worker / "ran").exists()


def test_an_agent_over_its_budget_is_stopped(farm, ws):
    script = """cat > prompt; echo $$ > pid; echo '{"tokens": 5000}' > $RECONCILE_RESULT; sleep 600"""
    farm.team(command=["sh", "-c", script])
    worker = farm.worker()

    task = ws.task_file("t", "Spend a lot.", token_budget=1000)
    ws.cli("dispatch", task, "--team", "farm", "--allow-no-scope", "--wait", code=1)

    assert "budget" in ws.show("t")["reason"]
    assert ws.json("status")["tokens"]["used_today"] == 5000
    assert "Spend a lot." in (worker / "prompt").read_text()
    assert not is_alive(pid_in(worker / "pid"))


def test_a_dialect_is_read_on_the_worker_and_its_tokens_arrive_while_it_runs(farm, ws):
    usage = {"input_tokens": 100, "output_tokens": 20}
    said = {
        "type": "assistant",
        "message": {"id": "m", "content": [{"type": "text", "text": "On it."}], "usage": usage},
    }
    result = {"type": "result", "subtype": "success", "is_error": False, "result": "All done.", "usage": usage}
    script = (
        f"echo '{json.dumps(said)}'; echo $ANTHROPIC_API_KEY > key; {until_exists('go')}; echo '{json.dumps(result)}'"
    )
    farm.team(agent="claude", command=["sh", "-c", script])
    worker = farm.worker(env={"ANTHROPIC_API_KEY": "the-workers-own"})
    ws.cli("dispatch", ws.task_file("t"), "--team", "farm", "--allow-no-scope")

    ws.tick_until(lambda: ws.show("t")["tokens"] >= 100)
    assert "On it." in ws.cli("logs", "t").out
    (worker / "go").touch()
    ws.settle()

    assert (ws.state("t"), ws.show("t")["reason"], ws.show("t")["tokens"]) == ("done", "All done.", 120)
    assert (worker / "key").read_text() == "the-workers-own\n"


def test_the_watchdog_goes_by_life_on_the_worker(farm, ws):
    ws.configure(watchdog={"stale_seconds": 2}, limits={"attempts_per_step": 1})
    worker = farm.worker()
    farm.run("while [ ! -e enough ]; do date > file; sleep 0.1; done; sleep 600")
    key = "state/logs/p-1.a@1.seen"
    ws.tick_until(lambda: (ws / key).exists() and ws.read_json(key)["sighting"].get("ran_s", 0) > 4)
    assert ws.state("p-1.a") == "running"

    (worker / "enough").touch()
    ws.tick_until(lambda: ws.write("busy-here", "") and ws.state("p-1.a") == "failed")

    assert "heartbeat_stale" in ws.show("p-1.a")["reason"]


def test_the_workers_credentials_reach_the_agent_and_not_the_history(farm, ws, monkeypatch):
    secrets = {"MODEL_API_KEY": "hunter-two", "MY_VARIABLE": "plain words nobody would guess"}
    monkeypatch.setenv("MODEL_API_KEY", "the-reconcilers-own")
    farm.team(env=list(secrets))
    worker = farm.worker(env=secrets)
    farm.run(
        'env > env; seq 20000; env; printf \'{"summary": "%s"}\' "$MY_VARIABLE" > $RECONCILE_RESULT; '
        "echo $MODEL_API_KEY; exit 1",
        attempts=1,
    )
    ws.settle()

    [name] = eventually(lambda: farm.server.workflow_ids(farm.queue))
    history = farm.server.workflow("show", "--workflow-id", name, "--no-json-shorthand-payloads")
    everything = json.dumps(history) + b"".join(payloads_in(history)).decode(errors="replace")
    assert "MODEL_API_KEY=[redacted]" in everything
    for value in secrets.values():
        assert value in (worker / "env").read_text()
        assert value not in everything
    assert "the-reconcilers-own" not in everything + (worker / "env").read_text()


def test_a_large_prompt_arrives_whole_and_a_flood_of_output_keeps_its_end(farm, ws):
    noise = random.Random(1)
    words = ["".join(noise.choices("abcdefghijklmnopqrstuvwxyz", k=9)) for _ in range(190_000)]
    text = "\n".join(" ".join(words[at : at + 10]) for at in range(0, len(words), 10))
    flood = "head -c 4000000 /dev/urandom | base64"
    farm.team(command=["sh", "-c", f"cat > prompt; {flood}; {flood} >&2; echo the end"])
    worker = farm.worker()

    ws.cli("dispatch", ws.task_file("t", text), "--team", "farm", "--allow-no-scope", "--wait")

    assert text in (worker / "prompt").read_text()
    log = (ws / "state/logs/t@1.log").read_text()
    assert log.endswith("the end\n")
    assert "bytes are only in the log on worker" in log


def test_doctor_checks_the_connection_and_the_queue(farm, ws):
    def diagnoses():
        checks = json.loads(ws.cli("doctor", "--json", code=None).out)["checks"]
        return {check["name"]: check["status"] for check in checks if check["name"].startswith(("temporal", "queue"))}

    assert diagnoses() == {"temporal": "ok", f"queue {farm.queue}": "error"}
    farm.worker()
    eventually(lambda: diagnoses() == {"temporal": "ok", f"queue {farm.queue}": "ok"})
    ws.configure(temporal={"namespace": "nowhere"})
    assert diagnoses() == {"temporal": "error"}
