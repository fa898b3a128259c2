import random
import subprocess
import time

from tests.support.crashing import THOROUGH, sweep
from tests.support.project import Project
from tests.support.tickets import backlog_project

TICKETS = 200 if THOROUGH else 8


def test_tickets_land_once_and_in_order_across_a_pool_through_random_kills(ws):
    project, needs = backlog_project(ws, TICKETS)
    chance, kills = random.Random(1), 0
    while True:
        # Whoever comes after a kill runs the same two commands again.
        arguments = ("watch", "--until-idle") if kills % 3 else ("dispatch", project.out / "tickets")
        process, commits = ws.spawn(*arguments, stdout=subprocess.DEVNULL), len(ws.lines("state/ledger.jsonl"))
        # A kill while Python starts proves nothing, so wait for it to commit something.
        while process.poll() is None and len(ws.lines("state/ledger.jsonl")) == commits:
            time.sleep(0.02)
        time.sleep(chance.uniform(0, 0.6))
        if process.poll() is not None and arguments[0] == "watch":
            break
        assert process.poll() in (None, 0), process.stderr.read()
        process.kill()
        process.communicate()
        kills += 1

    tasks, landed = ws.json("status", "--all")["tasks"], project.landings()[::-1]
    assert {(task["state"], task["attempt"]) for task in tasks} == {("done", 1)}
    assert {task["team"] for task in tasks} == {"dev", "dev2"}
    assert sorted(landed) == sorted(ws.lines(project.out / "starts")) == sorted(needs)
    assert all(landed.index(need) < landed.index(name) for name in needs for need in needs[name])
    assert kills > 1
    print(f"{TICKETS} tickets, {kills} kills")


def test_a_kill_at_any_write_creates_the_planned_tasks_once(make_workspace):
    def arrange(ws):
        project = Project(ws)
        project.team("dev", 'echo $RECONCILE_TASK >> "$0/starts"')
        run = ["sh", "-c", 'cd "$RECONCILE_TASKS"; echo One. > a.md; echo Two. > b.md']
        spawns = {"teams": ["dev"], "approval": False, "allowed_resources": {"paths": []}}
        ws.pipeline({"id": "plan", "target_team": "script", "run": run, "spawns": spawns})

    def drive(ws):
        if ws.cli("show", "p-1", code=None).code:
            ws.cli("run", "p")
        ws.settle()

    def measure(ws):
        return ws.step_states(), sorted(ws.lines(f"../{ws.root.name}-out/starts"))

    expected, _ = sweep(
        make_workspace, arrange, drive, measure=measure, share=0 if THOROUGH else 9, shares=1 if THOROUGH else 9
    )
    assert expected == (dict.fromkeys(["plan", "plan.a", "plan.b"], "succeeded"), ["p-1.plan.a", "p-1.plan.b"])
