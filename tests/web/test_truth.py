"""The pages say what the command line knows."""

import json
import re
from pathlib import Path

from filelock import FileLock

from reconciler.engine.reconciler import Reconciler
from tests.support.workspace import step, until_exists
from tests.web.test_morning import in_order, reporting
from tests.web.test_pages import form, words


def queue(project, name, *options, team="dev", **terms):
    project.ws.cli("dispatch", project.task_file(name, "true", **terms), "--team", team, "--queue", *options)


def test_a_failure_is_reported_once_and_what_it_cancelled_is_there_too(ws, client, project):
    ws.configure(limits={"attempts_per_step": 1})
    ws.cli("pause")
    ws.cli("dispatch", project.task_file("broken", "exit 1"), "--team", "dev")
    queue(project, "later", "--after", "broken")
    queue(project, "last", "--after", "later")
    assert "That cancels what comes after it: later, last." in words(client.get("/tasks/broken"))
    ws.cli("resume")
    ws.settle()

    for report in (words(client.get("/")), ws.cli("digest").out):
        assert report.count("Work on broken") == 1
        assert in_order(report, "Cancelled", "Work on later", "it comes after broken, which is failed")
        assert "Nothing failed" not in report
    assert {item["id"] for item in ws.json("digest")["cancelled"]} == {"later", "last"}
    ws.cli("dismiss", "broken")
    assert "Work on broken" in words(client.get("/"), "failed")

    deaths = re.search(r"death (\d+)", words(client.get("/permissions"), "incidents"))[1]
    activity = client.get("/activity")
    assert (deaths, activity.text.count("</i>death<")) == ("1", 1)
    assert 'href="/activity" aria-current="page"' in activity.text


def test_a_revert_is_followed_through_and_is_no_landed_work(ws, client, project):
    project.run("echo x > src/needed")
    ws.configure(repository={"verify": [["test", "-e", "src/needed"]]})
    ws.cli("revert", "t")
    ws.settle()
    page = client.get("/tasks/t")
    assert re.search("t.revert the revert of t .* failed", words(page, "reverts"))
    assert 'href="/tasks/t.revert"' in page.text
    assert "Its agent says" not in words(client.get("/"), "needs")

    ws.configure(repository={"verify": []})
    ws.cli("revert", "t")
    assert project.settled()["reverted"]
    assert "revert 1 quarantine 0 failed revert 1" in words(client.get("/permissions"), "incidents")
    ws.cli("revert", "t.revert")
    assert project.settled()["reverted"] is None
    assert "its change is in place again" in words(client.get("/tasks/t"))
    assert "reverted it" not in words(client.get("/tasks/t"))
    assert "Revert" not in words(client.get("/"), "landed")
    assert in_order(ws.cli("digest").out, "Landed (1)", "Reverts (2)")


def test_the_stats_page_has_the_figures_of_the_command(ws, client, project):
    ws.configure(limits={"attempts_per_step": 1})
    project.run(f"echo x > src/new; {reporting(cost_usd=0.5)}")
    project.run(f"{reporting(cost_usd=0.25, status='failed')}", name="broken")
    page = client.get("/stats?since=7d")
    figures = "dev tasks 2 landed 1 first try 1 asked 0 rejected 0 reverted 0 failed 1 cost $0.75 for each kept $0.75"
    assert words(page, "teams") == figures
    assert f"{ws.json('stats')['causes'][0]['cause']} 1 task" in words(page, "causes")
    assert client.get("/stats?since=soon").status_code == 400


def test_the_plan_has_the_dry_runs_forecast_even_with_a_typo_in_the_settings(ws, client):
    ws.pipeline(step("a"), gates=[{"id": "slow", "check": ["sh", "-c", until_exists("go")]}])
    ws.cli("pause")
    ws.cli("run", "p")
    ws.cli("resume")
    ws.write("reconciler.yaml", (ws / "reconciler.yaml").read_text() + "limist: {}\n")
    typo = words(client.get("/plan"))
    assert "limist" in typo
    assert all(move["reason"] in typo for move in ws.json("--dry-run")["actions"])

    ws.configure()
    with Reconciler(ws.root) as reconciler:  # A tick would wait for the check.
        while reconciler.run_pass().plan.mutations:
            pass
    printed, page = ws.json("--dry-run"), client.get("/plan")
    assert (printed["actions"], "No changes planned" in words(page)) == ([], False)
    assert in_order(words(page, "then"), *(effect["text"] for effect in printed["effects"]), "succeeded")
    assert "run sh -c 'echo a" in words(page, "then")


def test_dollars_are_given_for_each_team_and_are_no_surer_than_they_are(ws, client):
    ws.configure(teams={name: {"sandbox": "off"} for name in ("cheap", "vague")}, limits={"daily_usd": 40})
    cheap = step("a", reporting(tokens=10, cost_usd=0.004), target_team="cheap")
    ws.pipeline(cheap, step("b", reporting(tokens=500), target_team="vague"))
    ws.cli("run", "p", "--wait")
    page = client.get("/tokens")
    assert "cheap 10 $0.0040 vague 500 cost unknown All teams 510 at least $0.0040" in words(page, "night")
    assert "at least $0.0040; the limit is $40.00" in words(page, "today")
    assert "at least $0.0040 10 $0.0040 500 cost unknown" in words(page, "chart")


def test_permissions_say_what_really_holds_each_task_and_step(ws, client, project):
    hooked, scope = {"agent": "claude", "sandbox": "strict"}, {"commands": ["pytest"]}
    ws.configure(teams={"hooked": hooked})
    ws.cli("pause")
    queue(project, "alone", team="hooked", scope=scope)
    queue(project, "pooled", team="hooked,dev", scope=scope)
    script = step("script", target_team="hooked", allowed_resources={"paths": ["ops/**"], **scope})
    after = step("after", target_team="hooked", depends_on=["script"])
    ws.pipeline(script, after, gates=[{"id": "ok", "approval": "each_run"}])
    ws.cli("run", "p")
    ws.configure(teams={"hooked": hooked | {"sandbox": "off"}})

    rows = re.findall(r'<li id="grant-(.*?)">(.*?)</li>', client.get("/permissions").text, re.S)
    said = {name: " ".join(re.sub("<[^>]*>", "", row).split()) for name, row in rows}
    assert in_order(said["alone"], "Runs only pytest", "sandbox strict")
    assert in_order(said["pooled"], "Not enforced", "on hooked, sandbox strict; on dev, no sandbox")
    assert in_order(said["p-1.script"], "ops/**", "Not enforced", "sandbox strict", "Behind p-1.ok")
    assert in_order(said["p-1.after"], "no scope", "no sandbox", "Behind p-1.ok")


def test_a_run_at_a_gate_is_found_and_shows_its_params(ws, client):
    gate = {"id": "ok", "approval": "each_run", "description": "Ship {{ params.version }}"}
    ws.pipeline(step("a"), gates=[gate], params={"version": "1", "region": "seoul"}, description="야간 배포 작업")
    ws.cli("run", "p", "--param", "version=2.4")
    for query in ("q=배포", "state=awaiting_approval"):
        assert "1 found Run of p" in words(client.get(f"/history?{query}"), "found")
    shown = [words(client.get(path)) for path in ("/", "/runs/p-1", "/tasks/p-1.ok")]
    for text in (*shown, ws.notices("approval")[0]["text"]):
        assert [part for part in ("Ship 2.4", "version=2.4", "region=seoul", "{{") if part not in text] == ["{{"]
    ws.cli("reject", "p-1.ok")
    assert ws.json("history", "배포")["total"] == 1


def test_a_planner_has_one_state_and_its_child_names_the_team_that_ran_it(ws, client, project):
    project.team("second")
    ws.configure(limits={"attempts_per_step": 1})
    spawns = {"teams": ["dev", "second"], "allowed_resources": {"paths": []}}
    write = "printf '# Child\\n\\n$ exit 1\\n' > $RECONCILE_TASKS/a.md"
    ws.pipeline({"id": "plan", "target_team": "script", "run": ["sh", "-c", write], "spawns": spawns})
    ws.cli("run", "p")
    ws.settle()
    ws.cli("approve", "p-1.plan")
    with FileLock(ws / "state/locks/dev.lock"):
        ws.cli("pause")
        ws.tick_until(lambda: "step" in ws.show("p-1.plan"))
        assert re.search("plan script .* running", words(client.get("/runs/p-1"), "steps"))
        assert re.search("<h1>.*running</span></h1>", client.get("/tasks/p-1.plan").text, re.S)
        ws.cli("resume")
        ws.settle()

    assert ws.show("p-1")["steps"]["plan.a"]["team"] == "second"
    assert "plan.a second" in words(client.get("/runs/p-1"), "steps")
    page = client.get("/tasks/p-1.plan")
    assert re.search("<h1>.*failed</span></h1>", page.text, re.S)
    assert 'href="/tasks/p-1.plan.a"' in page.text
    assert "failed" in ws.cli("show", "p-1.plan").out.splitlines()[0]
    assert ws.json("history", "--state", "done")["total"] == 0
    assert "has planned 1 task" in ws.notices("completion")[0]["text"]


def test_a_long_question_is_all_there_and_a_long_answer_is_taken(ws, client, project):
    question = "Some background. " * 410 + "So: won or dollars?"
    ws.write("../ask", json.dumps({"status": "needs_input", "question": question}))
    project.run(f"cp {ws / '../ask'} $RECONCILE_RESULT")
    page = client.get("/tasks/t")
    assert in_order(words(page), "characters left out", "won or dollars?", "All 6,989 characters", question)
    for short in (words(client.get("/")), ws.notices("question")[0]["text"], ws.cli("digest").out):
        assert in_order(short, "characters left out", "won or dollars?")

    assert client.post("/do/answer", data=form(page, "answer") | {"text": "원" * 10_900}).status_code == 200
    assert ws.show("t")["notes"][0]["text"] == "원" * 10_900


def test_a_diff_hides_nothing_and_an_edit_by_hand_gets_a_submit_button(ws, client, project):
    project.commit({"src/unix": "one\n", "src/dos": "one\r\ntwo\r\n"})
    script = r"cd src; printf 'one\r\n' > unix; printf 'one\r\n2\r\n' > dos; echo 'a\u3164b\u00adc ⚠️' > greeting.txt"
    folder = project.run(script.replace(r"\u3164", "\u3164").replace(r"\u00ad", "\u00ad"), "manual")["workdir"]
    queue(project, "later", "--after", "t")
    page = client.get("/tasks/t")
    for shown in (words(page, "change"), " ".join(ws.cli("diff", "t").out.split())):
        assert in_order(shown, "-two ", "+2 ", "+a⟨U+3164⟩b⟨U+00AD⟩c ⚠️", "-one ", "+one⟨U+000D⟩")
    assert "It stays on its branch. That cancels what comes after it: later." in words(page)

    Path(folder, "src/unix").write_text("by hand\n")
    assert client.post("/do/approve", data=form(page, "approve")).status_code == 409
    page = client.get("/tasks/t")
    assert "src/unix" in words(page, "edits")
    assert form(page, "approve")["without_edits"]
    assert client.post("/do/submit", data=form(page, "submit")).status_code == 200
    ws.settle()
    assert ws.cli("reject", "t").out.startswith("Rejected t. That cancels what comes after it: later.")


def test_a_new_ticket_is_validated_and_is_queued_once(ws, client, project):
    def send(text, **more):
        reply = client.post("/do/new", data={"text": text, **more})
        return reply.status_code, reply.text

    assert "names no paths" in send("Greet")[1]
    ws.configure(repository={"default_resources": {"paths": ["src/**"], "forbidden_paths": ["src/keys/**"]}})
    assert "It may change src/** but not src/keys/**" in words(client.get("/new"))
    assert {send(text, **more)[0] for text, more in [("", {}), ("A", {"team": "x"}), ("A", {"paths": "../x"})]} == {409}
    assert ws.json("status")["tasks"] == []

    assert send("인사말 바꾸기\r\nSay hello.", paths="docs/**\r\n")[0] == 200
    assert "under way already" in send("인사말 바꾸기\r\nSay hello.", paths="docs/**\r\n")[1]
    [task] = ws.json("status")["tasks"]
    assert (task["title"], task["team"], task["state"]) == ("인사말 바꾸기", "dev", "queued")
    assert "May change docs/** But not src/keys/**" in words(client.get(f"/tasks/{task['id']}"), "terms")

    ws.configure(approvers=["somebody-else"])
    assert "not among the approvers" in send("Another")[1]


def test_a_ticket_that_is_held_back_stays_in_sight_until_it_is_put_right(ws, client, project):
    def held():
        found = {ticket["id"]: ticket["reason"] for ticket in ws.json("status")["held_back"]}
        for report in (ws.cli("status").out, ws.cli("digest").out, words(client.get("/"))):
            assert all(name in report and reason[:30] in report for name, reason in found.items())
            assert not (found and "Nothing needs you" in report)
        return found

    ws.cli("pause")
    folder = project.task_file("orphan", "true", depends_on="nobody").parent
    ws.cli("dispatch", folder, "--dry-run")
    assert held() == {}
    ws.cli("dispatch", folder)
    assert "'nobody', which is no task" in held()["orphan"]
    ws.cli("dismiss", "orphan")
    assert held() == {}

    project.task_file("typo", "true", policy="atuo")
    ws.cli("dispatch", folder, code=1)
    assert "it is invalid" in held()["typo"]
    for name in ("orphan", "typo"):
        project.task_file(name, "true")
    ws.cli("dispatch", folder)
    assert held() == {}


def test_a_new_ticket_gets_the_default_scope_of_its_own_repository(ws, client, project):
    project.git("clone", "-q", ".", "../app")
    ws.configure(repositories={"app": {"path": "../app", "default_resources": {"paths": ["lib/**"]}}})
    assert "In app, it may change lib/**" in words(client.get("/new"))
    assert "names no paths" in client.post("/do/new", data={"text": "Greet", "repository": "workspace"}).text
    for ticket in ({"text": "Greet", "repository": "app"}, {"text": "---\nrepository: app\n---\nWave"}):
        assert client.post("/do/new", data=ticket).status_code == 200
    assert words(client.get("/permissions")).count("in app: lib/**") == 2
