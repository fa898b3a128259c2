import json


def test_a_queued_step_has_its_copy(project, ws):
    project.team("dev", slots=1)
    project.start_held("touch src/n.txt")
    step = "{id: s, target_team: dev, run: [touch, ops/n], allowed_resources: {paths: [ops/]}}"
    head = "schema_version: 1\ntoken_budget: 1\nblast_radius: step\nallowed_teams: [dev]\n"
    ws.write("pipelines/p.yaml", f"{head}gates: [{{id: g, check: [true]}}]\nsteps: [{step}]\n")

    ws.cli("run", "p")

    copy = json.loads((ws.root / "memory/capabilities/p-1.s.json").read_text())
    assert (ws.show("p-1.s")["state"], copy["allowed_resources"]["paths"]) == ("queued", ["ops/"])
    assert project.release("p-1.s")["state"] == "done"
