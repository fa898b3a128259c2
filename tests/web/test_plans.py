from tests.web.test_pages import form, words


def test_a_plan_is_drawn_with_its_texts_as_text_and_can_be_approved(ws, client, project):
    write = "cd $RECONCILE_TASKS; echo '<b>One</b>' > a.md; printf -- '---\\ndepends_on: a\\n---\\nTwo' > b.md"
    spawns = {"teams": ["dev"], "allowed_resources": {"paths": []}}
    ship = {"id": "ship", "target_team": "script", "run": ["true"], "depends_on": ["plan"]}
    ws.pipeline({"id": "plan", "target_team": "script", "run": ["sh", "-c", write], "spawns": spawns}, ship)
    ws.cli("run", "p")
    ws.settle()
    assert "2. b (after a): Two" in words(client.get("/"))
    page = client.get("/tasks/p-1.plan")
    assert (page.text.count('class="node '), "<b>One" in page.text) == (2, False)
    assert [text for text in ("Take over", "It is not finished", "will not land") if text in page.text] == []
    assert all("Review the plan" in words(client.get(path)) for path in ("/", "/runs/p-1"))
    assert client.post("/do/approve", data=form(page, "approve")).status_code == 200
    ws.settle()
    assert "plan.b" in words(client.get("/runs/p-1"), "graph")
    assert ws.json("graph", "p-1")["steps"]["ship"]["depends_on"] == ["plan", "plan.b"]
