"""The dashboard under a finger, 390 pixels wide."""

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import serve
from tests.support.workspace import step

expect.set_options(timeout=90_000)
TOKEN = {"RECONCILE_WEB_TOKEN": "open-sesame-open-sesame"}


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 390, "height": 844}, has_touch=True) as context:
        context.set_default_timeout(90_000)
        yield context.new_page()


def two_gates(ws):
    ws.pipeline(step("a"), gates=[{"id": "ok", "approval": "each_run"}])
    for _ in range(2):
        ws.cli("run", "p")


def two_promises(ws):
    for text in ("배포하기", "고객에게 알리기"):
        ws.cli("promise", "add", text)


def middle_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize(
    ("prepare", "label", "second"),
    [(two_gates, "Approve", "p-2.ok"), (two_promises, "Mark as kept", "고객에게 알리기")],
)
def test_a_second_tap_does_not_decide_the_row_that_slides_under_it(ws, page, prepare, label, second):
    prepare(ws)
    page.clock.install()
    page.goto(serve(ws))
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 60)
    page.clock.run_for(1100)
    button = page.get_by_role("button", name=label)
    spot = middle_of(button.first)
    page.touchscreen.tap(*spot)
    expect(button).to_have_count(1)
    page.clock.run_for(300)
    assert middle_of(button) == pytest.approx(spot, abs=10)
    page.touchscreen.tap(*spot)

    page.clock.resume()
    expect(button).to_be_enabled()
    digest = ws.json("digest")
    assert [item.get("description", item["id"]) for item in digest["needs_you"] + digest["promises"]] == [second]
    page.touchscreen.tap(*spot)
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()


def test_a_long_diff_keeps_its_decision_in_reach_after_signing_in_at_its_plain_text(ws, project, page):
    path = f"src/{'long_folder_name/' * 7}file.txt"
    project.run(f"mkdir -p $(dirname {path}); seq 2000 > {path}", "manual")
    home = serve(ws, **TOKEN)
    page.goto(f"{home}tasks/t/diff")
    page.get_by_label("Token").fill("open-sesame-open-sesame")
    page.get_by_role("button", name="Sign in").tap()
    expect(page.locator("body")).to_contain_text("+2000")

    page.goto(f"{home}tasks/t")
    expect(page.get_by_text(path, exact=True)).to_be_in_viewport(ratio=1)
    page.get_by_text("+1000", exact=True).scroll_into_view_if_needed()
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_be_in_viewport(ratio=1)
    expect(approve).to_be_enabled()
    page.touchscreen.tap(*middle_of(approve))
    expect(page.get_by_role("status")).to_have_text("Approved t.")


def test_on_another_port_the_page_asks_for_the_token_and_stays_where_it_was(ws, page):
    two_gates(ws)
    page.goto(serve(ws, **TOKEN) + "?token=open-sesame-open-sesame")
    page.goto(serve(ws, **TOKEN) + "runs/p-2")
    page.get_by_role("button", name="Approve").tap()
    expect(page.get_by_role("status")).to_contain_text("Nothing was decided")
    page.get_by_label("Sign in to decide").fill("open-sesame-open-sesame")
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").tap()
    expect(page.locator("#sign-in")).to_be_hidden()
    page.get_by_role("button", name="Approve").tap()
    expect(page.get_by_role("status")).to_have_text("Approved p-2.ok.")


def test_a_wide_graph_opens_on_the_failed_step_with_whole_names(ws, page):
    names = [f"migrate-service-{number:02}-to-the-new-billing-api" for number in range(60)]
    ws.configure(limits={"attempts_per_step": 1})
    steps = (
        step(name, "exit 1" if n == 6 else "true", depends_on=names[6:7] * (n > 6)) for n, name in enumerate(names)
    )
    ws.pipeline(*steps)
    ws.cli("run", "p", "--wait", code=1)
    page.goto(serve(ws).replace("?", "runs/p-1?"))
    expect(page.locator(".node.bad")).to_be_in_viewport(ratio=1)
    assert sorted(page.locator(".node .name").all_text_contents()) == [*names, "open"]
    expect(page.locator("#steps .id").first).to_have_text(names[6])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_link_from_another_site_signs_in_and_the_page_follows_a_revision(ws, project, page):
    project.run("echo $RECONCILE_ATTEMPT > src/new", "manual")
    page.goto(f"data:text/html,<a href='{serve(ws).replace('?', 'tasks/t?')}'>Open</a>")
    page.get_by_role("link", name="Open").tap()
    page.get_by_text("Revise…").tap()
    page.get_by_label("What should be different").fill("Once more.")
    page.get_by_role("button", name="Revise").tap()
    expect(page.get_by_role("status")).not_to_be_empty()
    ws.settle()
    expect(page.locator("#change .add")).to_contain_text("+2")

    page.get_by_role("link", name="What is new since it was sent back").tap()
    expect(page.locator("#change td")).to_contain_text(["-1", "+2"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
