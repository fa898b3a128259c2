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


def test_colour_is_for_terminals(ws, monkeypatch):
    ws.pipeline(step("a"))
    assert "\x1b[" not in ws.cli("run", "p", "--dry-run").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[32m+\x1b[0m" in ws.cli("run", "p", "--dry-run").out
