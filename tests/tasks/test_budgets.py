from datetime import UTC, datetime

from tests.support.workspace import eventually, is_alive, until_exists


def asking(name, **more):
    return {"id": name, "target_team": "agent", "task_desc": "Work.", "allow_no_scope": True, **more}


def agent(ws, script, slots=4):
    command = ["sh", "-c", f"echo $RECONCILE_TASK >> trace; echo $$ > pid; {script}"]
    ws.configure(teams={"agent": {"sandbox": "off", "command": command, "slots": slots}})


def spending(tokens):
    return f"""echo '{{"tokens": {tokens}}}' > $RECONCILE_RESULT"""


def tokens(ws):
    return ws.json("status")["tokens"]


def test_tokens_are_reserved_then_settled_once(ws):
    agent(ws, f"{until_exists('go')}; {spending(1200)}")
    ws.pipeline(asking("a", token_estimate=5000))
    ws.cli("run", "p")
    assert (tokens(ws)["used_today"], tokens(ws)["reserved"]) == (0, 5000)

    ws.write("go", "")
    ws.settle()
    ws.tick()

    settled = tokens(ws)
    assert (settled["used_today"], settled["reserved"], settled["estimated"]) == (1200, 0, 0)
    assert settled["by_team"]["agent"]["used"] == settled["by_pipeline"]["p"]["used"] == 1200
    assert "pipeline p: 1,200 used" in ws.cli("status").out


def test_reservations_together_stay_within_the_day(ws):
    agent(ws, f"{until_exists('go')}; {spending(10)}")
    ws.configure(limits={"daily_tokens": 10_000})
    ws.pipeline(*(asking(name, token_estimate=4000) for name in "abc"))
    ws.cli("run", "p")

    assert [ws.state(f"p-1.{name}") for name in "abc"] == ["running", "running", "queued"]
    assert "other tasks have reserved" in ws.show("p-1.c")["reason"]
    ws.write("go", "")
    ws.settle()
    assert ws.state("p-1") == "succeeded"


def test_an_estimate_stops_nothing(ws):
    agent(ws, spending(9000))
    ws.pipeline(asking("a", token_estimate=100))

    assert ws.json("run", "p", "--wait")["tokens"] == 9000


def test_crossing_the_budget_stops_the_agent_for_good_until_it_is_raised(ws):
    agent(ws, f"{spending(1500)}; [ $RECONCILE_ATTEMPT = 2 ] || {until_exists('never')}")
    ws.pipeline(asking("a"), token_budget=1000)

    ws.cli("run", "p", "--wait", code=1)

    assert not is_alive(int(ws.lines("pid")[0]))
    assert (ws.state("p-1.a"), ws.lines()) == ("failed", ["p-1.a"])
    assert "--budget" in ws.show("p-1.a")["reason"]

    ws.cli("retry", "p-1.a", "--budget", 5000)
    ws.settle()
    assert (ws.state("p-1"), tokens(ws)["used_today"]) == ("succeeded", 3000)


def test_an_agent_that_has_reported_does_not_run_on_past_the_budget(ws):
    report = """echo '{"status": "ok", "tokens": 1500}' > $RECONCILE_RESULT"""
    agent(ws, f"{report}; while echo more; do sleep 0.1; done")
    ws.pipeline(asking("a"), token_budget=1000)

    ws.cli("run", "p")
    ws.tick_until(lambda: ws.state("p-1.a") == "done")

    assert not is_alive(int(ws.lines("pid")[0]))


def test_crossing_the_days_limit_stops_every_agent(ws):
    agent(ws, f"{until_exists('go')}; {spending(600)}; {until_exists('never')}")
    ws.configure(limits={"daily_tokens": 1000})
    ws.pipeline(asking("a", token_estimate=10), asking("b", token_estimate=10))
    ws.cli("run", "p")

    ws.write("go", "")
    ws.settle()

    assert ws.step_states() == {"a": "failed", "b": "failed"}
    assert "daily token budget is spent" in ws.show("p-1.a")["reason"]
    assert len(ws.lines()) == 2


def test_work_that_today_cannot_afford_waits_for_the_local_midnight(ws, clock):
    clock.set(datetime(2031, 3, 1, 14, 0, tzinfo=UTC))  # 23:00 in Seoul
    agent(ws, spending(700))
    ws.configure(limits={"daily_tokens": 1000}, timezone="Asia/Seoul")
    ws.pipeline(asking("a", token_estimate=500), asking("b", token_estimate=500, depends_on="a"))
    ws.cli("run", "p")
    ws.settle()
    assert "tomorrow" in ws.show("p-1.b")["reason"]

    clock.advance(3600)
    ws.settle()

    assert (ws.state("p-1"), tokens(ws)["used_today"]) == ("succeeded", 700)


def test_work_that_no_day_can_afford_is_refused(ws):
    agent(ws, "true")
    ws.configure(limits={"daily_tokens": 1000})
    ws.pipeline(asking("a", token_estimate=5000))

    assert "daily" in ws.cli("run", "p", code=1).err
    assert ws.json("status", "--all")["runs"] == []


def test_an_agent_that_reports_no_usage_is_charged_an_estimate(ws):
    agent(ws, "true")
    ws.configure(limits={"estimated_tokens_per_minute": 600_000})
    ws.pipeline(asking("a"))
    ws.cli("run", "p", "--wait")

    assert tokens(ws)["used_today"] == tokens(ws)["estimated"] == ws.show("p-1.a")["tokens_estimated"] > 0
    assert "estimated" in ws.cli("status").out


def test_there_is_one_warning_at_eighty_percent(ws):
    agent(ws, spending(42), slots=1)
    ws.pipeline(*(asking(f"s{number}", token_estimate=1) for number in range(11)), token_budget=500)
    ws.cli("run", "p", "--wait")

    assert [notice["subject"] for notice in ws.notices("budget")] == ["p-1"]


def test_usage_read_by_a_reconciler_that_is_killed_counts_once(ws):
    agent(ws, f"{spending(300)}; {until_exists('go')}; {spending(450)}")
    ws.pipeline(asking("a"))
    watching = ws.spawn("run", "p", "--wait")
    eventually(lambda: tokens(ws)["used_today"] == 300)
    watching.kill()
    watching.wait()

    ws.write("go", "")
    ws.settle()

    assert tokens(ws)["used_today"] == ws.show("p-1.a")["tokens"] == 450
