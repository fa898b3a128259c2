import fcntl
import json

import pytest

from tests.support.outside_data import SHARED, shared
from tests.support.workspace import eventually, is_alive, step, until_exists


def test_a_run_closes_out_each_step(ws):
    ws.pipeline(step("a"), step("b", depends_on="a"))

    assert ws.json("run", "p", "--wait")["id"] == "p-1"

    assert ws.lines() == ["a", "b"]
    assert ws.events() == [f"p-1.{name}.{kind}" for name in "ab" for kind in ("collector_result.json", "done")]
    result = ws.read_json("memory/events/p-1.a.collector_result.json")
    assert (result["task_id"], result["verdict"], result["closeout_action"]) == ("p-1.a", "CLOSEOUT_DONE", "done_acked")
    assert result["owner_proof"].keys() == {"l1_outcome", "l2_verdict", "schedule_id", "query_ok"}
    assert result["agent_relay"] == {"required": False, "reason": None}
    assert {"source_result_sha256", "dedupe", "scope", "contract_violation", "runner_version"} < result.keys()
    assert result["ts_kst"].endswith("+09:00")
    assert ws.read_json("state/archive/runs/p-1.json")["state"] == "succeeded"
    assert ws.json("run", "p", "--wait")["id"] == "p-2"


@pytest.mark.parametrize("name", [path.name for path in SHARED.glob("data/dags/*.json")] or ["absent.json"])
def test_a_real_graph_runs_each_step_once_and_in_order(ws, name):
    edges = json.loads(shared(f"data/dags/{name}").read_text())["edges"]
    ws.configure(teams={"script": {"slots": 8}})
    ws.pipeline(*(step(node, depends_on=needs) for node, needs in edges.items()))

    ws.cli("run", "p", "--wait", "--json")

    order = {node: position for position, node in enumerate(ws.lines())}
    assert sorted(ws.lines()) == sorted(edges)
    assert all(order[need] < order[node] for node, needs in edges.items() for need in needs)


def test_values_fill_single_arguments_and_are_not_expanded_again(ws):
    report = """echo '{"summary": "{{ run.id }} said"}' > $RECONCILE_RESULT"""
    words = ["{{ params.v }}", "{{params.w}}", "{{ steps.a.summary }}", "{{ item.name }}"]
    echo = {"run": ["sh", "-c", 'printf "%s\\n" "$@" > out', "sh", *words], "depends_on": "a"}
    ws.pipeline(step("a", report), step("b") | echo, params={"v": "x", "w": "1.10"})

    ws.cli("run", "p", "--wait", "--param", "v=한글; rm $HOME {{ run.id }}")

    assert ws.lines("out") == ["한글; rm $HOME {{ run.id }}", "1.10", "p-1 said", "{{ item.name }}"]
    assert "no param 'vv'" in ws.cli("run", "p", "--param", "vv=1", code=1).err


@pytest.mark.parametrize(
    ("radius", "succeeded"), [("step", {"slow", "same", "other"}), ("team", {"slow", "other"}), ("pipeline", {"slow"})]
)
def test_blast_radius(ws, radius, succeeded):
    ws.configure(teams={"script": {"slots": 1}, "two": {}}, limits={"attempts_per_step": 1})
    ws.pipeline(
        step("bad", "exit 3"),
        step("child", depends_on="bad"),
        step("grandchild", depends_on="child"),
        step("same"),
        step("slow", until_exists("state/archive/tasks/p-1.bad.json"), target_team="two"),
        step("other", depends_on="slow", target_team="two"),
        blast_radius=radius,
    )

    assert "exit 3" in ws.cli("run", "p", "--wait", code=1).err

    states = ws.step_states()
    assert states.pop("bad") == "failed"
    assert states == {name: "succeeded" if name in succeeded else "skipped" for name in states}
    assert set(ws.lines()) == succeeded | {"bad"}
    assert "p-1.bad.done" not in ws.events()
    assert "p-1" in [notice["subject"] for notice in ws.notices("failure")]


def test_the_second_failure_fails_the_step_and_retry_goes_on_from_there(ws):
    ws.configure(teams={"script": {"slots": 1}})
    steps = step("a"), step("b", "test -e fixed", depends_on="a", attempts=2), step("c", depends_on="b")
    ws.pipeline(*steps, step("d", depends_on="a"), blast_radius="pipeline")
    ws.cli("run", "p", "--wait", code=1)
    assert ws.lines() == ["a", "b", "b"]

    ws.write("fixed", "")
    assert "Nothing is ticking" in ws.cli("retry", "p-1").err
    ws.settle()

    assert sorted(ws.lines()) == ["a", "b", "b", "b", "c", "d"]
    assert (ws.state("p-1"), ws.show("p-1.b")["attempt"]) == ("succeeded", 3)
    assert ws.read_json("memory/events/p-1.b.collector_result.json")["verdict"] == "CLOSEOUT_DONE"
    assert "ended badly" in ws.cli("retry", "p-1", code=1).err


def test_a_retry_waits_for_its_delay(ws, clock):
    ws.configure(limits={"retry_delay_seconds": 300})
    ws.pipeline(step("a", "[ $RECONCILE_ATTEMPT = 2 ]", attempts=2))
    ws.cli("run", "p")
    ws.tick_until(lambda: "next attempt at" in ws.show("p-1.a")["reason"])
    assert ws.tick() == []

    clock.advance(301)
    ws.settle()

    assert (ws.state("p-1"), ws.lines()) == ("succeeded", ["a", "a"])


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("""echo '{"status": "failed", "summary": "no luck"}' > $RECONCILE_RESULT""", "no luck"),
        ("echo '{' > $RECONCILE_RESULT", "the result file is not the JSON object"),
        ("mkfifo $RECONCILE_RESULT", "the result file is not the JSON object"),
        ("kill -9 $$", "process_gone"),
    ],
)
def test_exit_zero_is_not_all_there_is_to_success(ws, script, cause):
    ws.pipeline(step("a", script))
    assert cause in ws.cli("run", "p", "--wait", code=1).err


def test_a_missing_program_is_named(ws):
    ws.pipeline(step("a") | {"run": ["no-such-program"]})
    assert "no-such-program" in ws.cli("run", "p", "--wait", code=1).err


def test_the_timeout_holds_with_no_tick_running(ws):
    ws.configure(limits={"attempts_per_step": 1}, watchdog={"stop_grace_seconds": 0.1})
    ws.pipeline(step("a", "trap '' TERM; setsid sleep 600 & echo $! > pid; wait", timeout_minutes=0.01))
    ws.cli("run", "p")
    ws.tick_until(lambda: ws.lines("pid"))

    eventually(lambda: not is_alive(ws.lines("pid")[0]))

    ws.settle()
    assert ws.show("p-1.a")["reason"].startswith("timeout")
    assert len(ws.notices("timeout")) == 1


def test_cancel_ends_the_run_and_every_descendant(ws):
    ws.pipeline(step("a", "(setsid env -i sleep 600 & echo $! > pid); sleep 600"), step("b", depends_on="a"))
    ws.configure(watchdog={"stop_grace_seconds": 0.2})
    ws.cli("run", "p")
    ws.tick_until(lambda: ws.lines("pid"))

    ws.cli("cancel", "p-1")

    assert not is_alive(ws.lines("pid")[0])
    assert (ws.state("p-1"), ws.step_states()) == ("cancelled", {"a": "cancelled", "b": "cancelled"})
    assert "p-1.a.done" not in ws.events()


def test_a_team_runs_no_more_than_its_slots(ws):
    ws.configure(teams={"script": {"slots": 2}})
    ws.pipeline(*(step(name, until_exists("go")) for name in "abc"))
    ws.cli("run", "p")
    ws.tick_until(lambda: len(ws.lines()) == 2)

    assert [ws.state(f"p-1.{name}") for name in "abc"] == ["running", "running", "queued"]
    assert "busy" in ws.show("p-1.c")["reason"]


def test_another_programs_lock_makes_a_team_busy(ws):
    ws.pipeline(step("a"))
    with ws.write("state/locks/script.lock", "theirs").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ws.cli("run", "p")
        ws.settle()
        assert "another program" in ws.show("p-1.a")["reason"]
    ws.settle()
    assert (ws.state("p-1"), ws.lines("state/locks/script.lock")) == ("succeeded", ["theirs"])


def test_runs_past_the_concurrency_limit_wait_and_past_the_daily_limit_are_refused(ws, clock):
    ws.configure(limits={"concurrent_pipelines": 1, "pipeline_starts_per_day": 2})
    ws.pipeline(step("a", until_exists("go")))
    ws.cli("run", "p")
    ws.cli("run", "p")
    assert (ws.state("p-2"), "concurrent_pipelines" in ws.show("p-2")["reason"]) == ("pending", True)
    assert "pipeline_starts_per_day" in ws.cli("run", "p", code=1).err

    ws.write("go", "")
    ws.settle()
    clock.advance(86400)

    assert ws.state("p-2") == "succeeded"
    assert ws.json("run", "p", "--wait")["id"] == "p-3"


def test_pause_starts_nothing_new(ws):
    ws.pipeline(step("a", until_exists("go")), step("b", depends_on="a"))
    ws.cli("run", "p")
    ws.tick_until(ws.lines)
    ws.cli("pause")
    ws.write("go", "")
    ws.settle()
    assert (ws.state("p-1.a"), "paused" in ws.show("p-1.b")["reason"]) == ("done", True)

    ws.cli("resume")
    ws.settle()
    assert ws.state("p-1") == "succeeded"


def test_a_run_keeps_the_pipeline_that_it_started_with(ws):
    ws.pipeline(step("a", until_exists("go")), step("b", depends_on="a"))
    ws.cli("run", "p")
    ws.pipeline(step("changed"))
    ws.write("go", "")
    ws.settle()
    assert ws.lines() == ["a", "b"]


def test_a_run_passes_over_numbers_that_old_markers_have(ws):
    old = ws.write("memory/events/p-1.a.done", "old")
    ws.pipeline(step("a"))
    assert ws.json("run", "p", "--wait")["id"] == "p-2"
    assert old.read_text() == "old"


def test_a_step_gets_only_allowed_variables(ws, monkeypatch):
    for name in ("TELEGRAM_BOT_TOKEN", "UNRELATED", "WANTED"):
        monkeypatch.setenv(name, "set")
    ws.configure(teams={"script": {"env": ["WANTED", "TELEGRAM_BOT_TOKEN"]}})
    ws.pipeline(step("a", "env > env; touch $RECONCILE_HEARTBEAT"))
    ws.cli("run", "p", "--wait")

    assert [line for line in ws.lines("env") if line.endswith("=set")] == ["WANTED=set"]
    assert {"RECONCILE_TASK=p-1.a", "RECONCILE_ATTEMPT=1"} < set(ws.lines("env"))
