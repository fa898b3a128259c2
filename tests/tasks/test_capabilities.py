import json


def test_a_queued_step_has_its_copy(project, ws):
    project.team("dev", slots=1)
    project.start_held("touch src/n.txt")
    step = "{id: s, target_team: dev, run: [touch, ops/n], allowed_resources: {paths: [ops/], merge_policy: auto}}"
    head = "schema_version: 1\ntoken_budget: 1\nblast_radius: step\nallowed_teams: [dev]\n"
    ws.write("pipelines/p.yaml", f"{head}gates: [{{id: g, check: [true]}}]\nsteps: [{step}]\n")

    ws.cli("run", "p")

    copy = json.loads((ws.root / "memory/capabilities/p-1.s.json").read_text())
    assert (ws.show("p-1.s")["state"], copy["allowed_resources"]["paths"]) == ("queued", ["ops/"])
    assert project.release("p-1.s")["state"] == "done"


def test_a_retry_replaces_our_own_copy_and_markers(project, ws):
    project.run("echo x > ops/job.txt")
    ws.cli("approve", "t", "--allow", "ops/job.txt")
    assert project.settled()["state"] == "done"
    assert "ops/job.txt" in ws.read_json("memory/capabilities/t.json")["allowed_resources"]["paths"]
    assert not {"t.escalate", "t.scope-violation.json"} & set(ws.events())


def test_other_peoples_files_outlast_a_retry_and_pruning(project, ws):
    ws.configure(limits={"attempts_per_step": 1})
    project.run("echo Mine.; echo x > src/n.txt; test -e $OUT/mended")
    edited = json.dumps(ws.read_json("memory/capabilities/t.json") | {"made_by": "dispatch.py"}, indent=2) + "\n"
    (ws / "memory/capabilities/t.json").unlink()
    theirs = {
        "memory/capabilities/t.json": edited,
        "memory/events/t.escalate": '{"task_id": "t"}',
        "memory/events/t.scope-violation.json": '{"task_id": "t", "violations": []}',
        "memory/reports/t.md": "Theirs.",
    }
    for name, text in theirs.items():
        ws.write(name, text)
    ws.write("memory/events/t.collector_result.json", "Their verdict.")
    (project.out / "mended").touch()

    ws.cli("retry", "t")
    assert project.settled()["state"] == "done"
    assert ws.json("gc", "--older-than", 0)["tasks"] == 1

    assert {name: (ws / name).read_text() for name in theirs} == theirs
    assert ws.lines("state/incoming/t.collector_result.json") == ["Their verdict."]
