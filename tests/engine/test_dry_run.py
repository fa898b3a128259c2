import pytest

from reconciler.engine.reconciler import Reconciler
from reconciler.people.controllers.decisions import Pause
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.request import Actor, Role
from tests.support.project import Project
from tests.support.workspace import step


def test_a_dry_run_writes_nothing_and_is_the_next_pass(ws):
    ws.pipeline(step("a"), step("b"), step("c", depends_on="a"), gates=[{"id": "ok", "approval": "each_run"}])
    ws.cli("run", "p")
    ws.cli("approve", "p-1.ok")
    ws.write("pipelines/leak.yaml", "note: password=" + "hunter2hunter2")
    before = ws.snapshot()

    planned = ws.json("--dry-run")["actions"]
    text = ws.cli("--dry-run", "--check", code=3).out

    assert ws.snapshot() == before
    assert {action["subject"] for action in planned} > {"p-1.a", "p-1.b"}
    assert all(action["reason"] in text for action in planned)
    assert ws.tick()[: len(planned)] == planned
    ws.settle()
    assert "No changes" in ws.cli("--dry-run", "--check").out


def test_looking_at_a_new_workspace_makes_no_files(ws):
    ws.pipeline(step("a"))
    before = ws.snapshot()
    for command in (["--dry-run", "--check"], ["status"], ["list"], ["validate"], ["graph", "p"], ["inbox"]):
        ws.cli(*command)
    assert ws.snapshot() == before


def test_a_rehearsal_goes_through_the_whole_flow_like_the_real_run(ws):
    ws.pipeline(step("a"), step("b", depends_on="a"), gates=[{"id": "ok", "approval": "each_run", "before": "b"}])
    before = ws.snapshot()

    rehearsed = ws.json("run", "p", "--dry-run")

    assert ws.snapshot() == before
    assert (rehearsed["id"], rehearsed["state"]) == ("p-1", "succeeded")
    ws.write("state/gates/p-1.ok.approved", "")
    ws.cli("pause")
    ws.cli("run", "p")
    ws.cli("resume")
    moves = [[(a["subject"], a["from"], a["to"]) for a in actions] for actions in (rehearsed["actions"], ws.settle())]
    assert moves[0][1:] == moves[1]


def _backlog(ws, size, policy):
    project = Project(ws)
    project.team("dev", slots=2)
    ws.configure(repository={"verify": [["true"]]}, limits={"task_tokens": 100})
    tickets = [project.task_file(f"t{number}", "true", policy) for number in range(size)]
    ws.cli("pause")
    ws.cli("dispatch", tickets[0].parent, "--team", "dev")
    with Reconciler(ws.root) as reconciler:
        reconciler.submit(Submission(Actor("me", Role.APPROVER), Pause(paused=False)))


def test_a_backlog_does_not_pile_up_in_the_previews_merge_queue(ws):
    _backlog(ws, 30, "auto")

    states, longest = {}, 0
    for move in ws.json("--dry-run")["then"]:
        states[move["subject"]] = move["to"]
        longest = max(longest, [*states.values()].count("in_line"))

    assert [*states.values()] == ["done"] * 30
    assert longest <= 4


def test_a_preview_says_that_it_leaves_off_when_too_much_waits_for_a_person(ws, monkeypatch):
    monkeypatch.setattr("reconciler.engine.dry_run._LOOKS_MAX", 20)
    _backlog(ws, 12, "manual")

    assert ws.cli("--dry-run").out.endswith("And more, which is left out.\n")


def test_colour_is_for_terminals(ws, monkeypatch):
    ws.pipeline(step("a"))
    assert "\x1b[" not in ws.cli("run", "p", "--dry-run").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[32m+\x1b[0m" in ws.cli("run", "p", "--dry-run").out


def _moves(actions):
    return [(action["subject"], action["from"], action["to"]) for action in actions if action["kind"] == "task"]


@pytest.mark.parametrize("target_moves", [False, True])
def test_after_an_approval_it_tells_all_that_the_tick_then_does(ws, target_moves):
    project = Project(ws)
    ws.configure(repository={"verify": [["true"]], "health_probe": ["true"]})
    project.run("echo new > src/new.txt", "manual")
    ws.cli("dispatch", project.task_file("next", "echo x > src/next.txt"), "--team", "dev", "--after", "t")
    ws.cli("approve", "t")
    if target_moves:
        project.commit({"ops/other.txt": "theirs\n"})
    before = ws.snapshot()

    story, text = ws.json("--dry-run"), ws.cli("--dry-run").out

    assert ws.snapshot() == before
    assert _moves(story["actions"]) == [("t", "in_line", "integrating")]
    outside = [(effect["kind"], effect["subject"]) for effect in story["effects"]]
    assert outside == [("branch", "t"), ("marker", "t"), ("agent", "next"), ("branch", "next"), ("marker", "next")]
    assert text.index("Plan:") < text.index("move the branch main") < text.index("start the agent of team dev")
    assert _moves(ws.settle()) == _moves(story["actions"] + story["then"])
    assert ws.json("--dry-run") == {"actions": [], "then": [], "effects": []}


def test_it_names_a_push_and_each_message_and_assumes_no_approval(ws):
    project = Project(ws)
    project.add_remote()
    ws.configure(notify={"telegram": {"chat_id": 1, "api_url": "http://127.0.0.1:9"}})
    ws.cli("pause")
    project.start("true", "auto", "lands")
    project.start("true", "manual", "asks")
    ws.cli("resume")

    story = ws.json("--dry-run")

    texts = [effect["text"] for effect in story["effects"]]
    assert [text for text in texts if text.startswith("push")] == ["push its change to main of origin"]
    assert all(
        any(f"send to telegram: {start}" in text for text in texts)
        for start in ("lands (dev) done", "asks (dev) waits")
    )
    assert [move for move in _moves(story["then"]) if move[0] == "asks"][-1][2] == "awaiting_approval"


def test_a_simulated_run_gets_past_a_pull_request(ws):
    Project(ws).add_remote()
    ws.configure(repository={"pr_command": ["true"]})
    scope = {"paths": ["src/**"], "merge_policy": "pr"}
    edit = {"id": "edit", "target_team": "dev", "task_desc": "Edit.", "allowed_resources": scope}
    ws.pipeline(edit, step("after", depends_on=["edit"]))

    story = ws.json("run", "p", "--dry-run")

    assert story["state"] == "succeeded"
    kinds = [effect["kind"] for effect in story["effects"]]
    assert kinds == ["command", "agent", "push", "pull_request", "marker", "command", "marker"]


def test_a_task_that_must_prove_its_change_succeeds_in_a_preview(ws):
    Project(ws)
    ws.configure(repository={"verify": ["true"]})
    scope = {"paths": ["src/**"], "merge_policy": "auto"}
    ws.pipeline(step("a", "touch src/a", allowed_resources=scope, prove=True))

    assert ws.json("run", "p", "--dry-run")["state"] == "succeeded"
