"""What the pages say, and what their forms do."""

import html
import json
import re

import pytest

from reconciler.store import ledger
from tests.support.project import Project
from tests.support.workspace import eventually, step, until_exists

PAGES = ("/", "/history", "/activity", "/permissions", "/tokens", "/plan", "/new", "/stats")
MARKUP = "<img src=x onerror=alert(1)>"
SIGN_OFF = [{"id": "sign-off", "approval": "each_run"}]


def words(response, section=None):
    assert response.status_code == 200, response.text
    source = re.search(f'<section id="{section}".*?</section>', response.text, re.S)[0] if section else response.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", source)).split())


def form(response, verb):
    """The hidden fields that the page offers."""
    source = re.search(f'action="/do/{verb}">(.*?)</form>', response.text, re.S)[1]
    return dict(re.findall('type="hidden" name="(.*?)" value="(.*?)"', source))


def test_a_new_workspace_has_every_page_and_looking_writes_nothing(ws, client):
    before = ws.snapshot()
    for path in PAGES:
        assert "Nothing is ticking" in words(client.get(path))
    assert "Nothing needs you There has been no tick yet" in words(client.get("/"))
    assert ws.snapshot() == before


def test_the_front_page_lists_what_needs_a_person_until_it_is_decided(ws, client):
    ws.pipeline(step("a"), gates=SIGN_OFF)
    ws.cli("run", "p")
    ws.cli("promise", "add", "배포 결과 보고")
    page = client.get("/")
    assert "2 things need you" in words(page)
    assert "sign-off" in words(page, "needs")
    assert "배포 결과 보고" in words(page, "needs")

    for verb in ("approve", "resolve"):
        assert client.post(f"/do/{verb}", data=form(page, verb)).status_code == 200
    ws.settle()
    assert ws.state("p-1") == "succeeded"
    assert "Nothing needs you" in words(client.get("/"))
    assert "1 task done with nothing to land" in words(client.get("/"), "landed")


def test_a_decision_is_about_what_was_shown(ws, client):
    ws.pipeline(step("a"), gates=SIGN_OFF)
    ws.cli("run", "p")
    old = form(client.get("/runs/p-1"), "approve")
    assert client.post("/do/reject", data=old | {"note": "아직"}).status_code == 200
    ws.settle()
    assert "아직" in ws.show("p-1.sign-off")["reason"]
    assert client.post("/do/retry", data=form(client.get("/runs/p-1"), "retry")).status_code == 200
    ws.settle()

    for stale in (old, {"id": old["id"]}, old | {"fingerprint": ""}):
        assert client.post("/do/approve", data=stale).status_code == 409
    assert ws.state("p-1.sign-off") == "awaiting_approval"


def test_no_form_decides_about_a_run_or_a_gate_that_has_ended_again(ws, client):
    ws.pipeline(step("a"), gates=[{"id": "open", "check": ["false"]}])
    ws.cli("run", "p", "--wait", code=1)
    places = [(path, verb) for path in ("/runs/p-1", "/tasks/p-1.open") for verb in ("retry", "dismiss")]
    old = [(verb, form(client.get(path), verb)) for path, verb in places]
    ws.cli("retry", "p-1")
    ws.settle()

    for verb, fields in old:
        for stale in (fields, {"id": fields["id"]}):
            assert client.post(f"/do/{verb}", data=stale).status_code == 409, (verb, stale)
    assert [need["id"] for need in ws.json("status")["needs_you"]] == ["p-1.open"]
    for path, verb in (("/runs/p-1", "dismiss"), ("/runs/p-1", "retry"), ("/tasks/p-1.open", "retry")):
        assert client.post(f"/do/{verb}", data=form(client.get(path), verb)).status_code == 200
        ws.settle()


def test_resume_lifts_only_the_pause_that_was_shown(ws, client):
    ws.cli("pause")
    old = form(client.get("/"), "resume")
    ws.cli("resume")
    ws.cli("pause")

    assert (client.post("/do/resume", data=old).status_code, ws.json("status")["paused"]) == (409, True)
    client.post("/do/resume", data=form(client.get("/"), "resume"))
    assert not ws.json("status")["paused"]


@pytest.mark.parametrize("name", ["p-1", "p-1.a", "p-1.b"])
def test_cancel_is_refused_after_a_retry_on_the_page_and_the_command_line(ws, client, name):
    ws.pipeline(step("a", until_exists("never")), step("b", depends_on=["a"]))
    ws.cli("run", "p")
    old = form(client.get(f"/tasks/{name}"), "cancel")
    assert old["fingerprint"] == ws.show(name)["fingerprint"]
    ws.cli("cancel", "p-1")
    ws.settle()
    ws.cli("retry", "p-1")
    ws.tick_until(lambda: ws.state("p-1.a") == "running")

    for stale in (old, {"id": name}):
        assert client.post("/do/cancel", data=stale).status_code == 409
    assert "has changed" in ws.cli("cancel", name, "--fingerprint", old["fingerprint"], code=1).err
    assert ws.step_states() == {"a": "running", "b": "pending"}
    ws.cli("cancel", name, "--fingerprint", ws.show(name)["fingerprint"])
    ws.tick_until(lambda: ws.state(name) == "cancelled")


def test_only_an_approver_approves(ws, client):
    ws.pipeline(step("a"), gates=SIGN_OFF)
    ws.cli("run", "p")
    fields = form(client.get("/"), "approve")
    ws.configure(approvers=["somebody-else"])
    assert "not among the approvers" in client.post("/do/approve", data=fields).text
    assert ws.state("p-1.sign-off") == "awaiting_approval"


def test_a_running_task_shows_its_log_and_can_be_cancelled(ws, client):
    ws.pipeline(step("a", f"echo $((6 * 7))번; {until_exists('never')}"), step("b", depends_on=["a"]))
    ws.cli("run", "p")
    eventually(lambda: "42번" in words(client.get("/tasks/p-1.a"), "log"))
    assert "waits for a" in words(client.get("/tasks/p-1.b"))
    assert "p-1.a ● running no scope the whole workspace, unguarded" in words(client.get("/permissions"), "permissions")

    assert client.post("/do/cancel", data=form(client.get("/tasks/p-1.a"), "cancel")).status_code == 200
    ws.settle()
    assert ws.state("p-1.a") == "cancelled"
    assert "cancelled" in words(client.get("/tasks/p-1.a"), "timeline")


def test_an_agents_events_are_shown_as_a_transcript(ws, client):
    blocks = [
        {"type": "text", "text": "파일을 봅니다"},
        {"type": "tool_use", "name": "Bash", "input": {"command": "ls"}},
    ]
    ws.write("events", json.dumps({"type": "assistant", "message": {"id": "m", "content": blocks}}) + "\n")
    ws.configure(
        teams={
            "dev": {
                "agent": "claude",
                "command": ["sh", "-c", f"cat events; {until_exists('never')}"],
                "sandbox": "off",
            }
        }
    )
    ws.cli("dispatch", ws.task_file("t"), "--team", "dev", "--allow-no-scope")
    eventually(lambda: "파일을 봅니다" in words(client.get("/tasks/t"), "log"))
    log = words(client.get("/tasks/t"), "log")
    assert "Bash" in log
    assert "tool_use" not in log


def test_a_long_log_shows_its_end_without_secrets(ws, client):
    key = "ghp_" + "a1" * 18
    ws.write("key", key)
    ws.pipeline(step("a", "seq 200000; cat key"))
    ws.cli("run", "p", "--wait")
    log = words(client.get("/tasks/p-1.a"), "log")
    assert log.endswith("199999 200000 [redacted]")
    assert "the end of it" in log
    assert len(log) < 300_000


def test_deaths_are_told_by_attempt_and_over_time(ws, client, monkeypatch):
    monkeypatch.setattr(ledger, "SEGMENT_BYTES", 1)
    ws.pipeline(step("a", "sleep 60", timeout_minutes=0.002, attempts=2))
    ws.cli("run", "p", "--wait", code=1)
    assert list((ws / "state/ledger").iterdir())
    assert len(re.findall(r"Attempt \d .*? timeout", words(client.get("/tasks/p-1.a"), "attempts"))) == 2
    eventually(lambda: words(client.get("/permissions"), "incidents").count("p-1.a") == 2)


def test_tokens_are_charted_by_day_and_team(ws, client, clock):
    ws.configure(
        teams={"dev": {"command": ["sh", "-c", """echo '{"tokens": 1234}' > $RECONCILE_RESULT"""], "sandbox": "off"}}
    )
    for name in ("one", "two"):
        clock.advance(86400)
        ws.cli("dispatch", ws.task_file(name), "--team", "dev", "--allow-no-scope", "--wait")
    assert words(client.get("/tokens"), "chart").count("dev: 1,234 of 1,234") == 2
    assert "1,234 of 1,000,000" in words(client.get("/"), "spending")


def test_the_plan_is_the_dry_run(ws, client):
    ws.pipeline(step("a"), gates=SIGN_OFF)
    ws.cli("run", "p")
    ws.cli("approve", "p-1.sign-off")
    shown, actions = words(client.get("/plan")), ws.json("--dry-run")["actions"]
    assert f"{len(actions)} moves planned" in shown
    assert all(action["reason"] in shown for action in actions)


def test_other_peoples_text_stays_text(ws, client):
    ws.configure(teams={"dev": {"command": ["sh", "-c", "cat; cp result $RECONCILE_RESULT"], "sandbox": "off"}})
    ws.write("result", f'{{"status": "failed", "summary": "{MARKUP}", "followups": ["`{MARKUP}`"]}}')
    task = ws.task_file("t", f"# {MARKUP}\nPrint {{{{ 7 * 7 }}}}")
    ws.cli("dispatch", task, "--team", "dev", "--allow-no-scope", "--wait", code=1)
    for path in ("/", "/activity", "/tasks/t", f"/history?q={MARKUP}"):
        response = client.get(path)
        assert html.escape(MARKUP) in response.text
        assert MARKUP not in response.text
        assert "script-src 'self';" in response.headers["content-security-policy"]
    assert "{{ 7 * 7 }}" in words(client.get("/tasks/t"))


@pytest.mark.parametrize("path", ["/tasks/nobody", "/runs/..%2F..", "/tasks/" + "x" * 400, "/nothing"])
def test_what_does_not_exist_is_not_found(client, path):
    assert client.get(path).status_code == 404


def test_trouble_is_shown_and_the_server_goes_on(ws, client):
    ws.cli("pause")
    ws.write("reconciler.yaml", "teams: [")
    assert "reconciler.yaml" in words(client.get("/"), "needs")
    assert "whole number" in client.post("/do/retry", data={"id": "t", "budget": "-1"}).text

    whole = (ws / "state/ledger.jsonl").read_bytes()
    ws.write("state/ledger.jsonl", whole + b"damage\n" + whole)
    assert "the ledger is damaged" in client.get("/").text
    ws.write("state/ledger.jsonl", whole)
    assert "Paused" in words(client.get("/"))


def test_scopes_violations_and_reverts_are_on_the_permissions_page(ws, client):
    project = Project(ws, {"src/app.txt": "one\n"})
    ws.configure(repository={"health_probe": ["test", "!", "-e", "src/broken"]})
    project.run("echo x > deploy.sh", "manual", "stray")
    project.run("echo x > src/broken", "auto", "harm")
    project.run("echo two > src/app.txt", "manual", "fine")

    page = client.get("/permissions")
    assert "fine ◆ awaiting approval src/**" in words(page, "permissions")
    assert re.search("harm dev .* revert .* stray dev .*deploy.sh.* violation", words(page, "incidents"))
    assert "deploy.sh is outside" in words(client.get("/tasks/stray"), "violations")
    assert "+two" in client.get("/tasks/fine/diff").text

    assert "Escalation" in words(client.get("/"), "needs")
    client.post("/do/dismiss", data=form(client.get("/tasks/stray"), "dismiss"))
    assert "Escalation" not in words(client.get("/"), "needs")
