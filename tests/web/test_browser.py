"""The dashboard in a real browser."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import serve
from tests.support.workspace import step, until_exists

expect.set_options(timeout=90_000)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(ws, project, browser):
    """Signed in, and failing the test if a script throws or the content policy objects."""
    complaints = []
    with browser.new_context() as context:
        context.set_default_timeout(90_000)
        page = context.new_page()
        page.goto(serve(ws))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: "Content Security" in message.text and complaints.append(message.text))
        yield page
    assert not complaints


def tab_to(page, control):
    expect(control).to_be_visible()
    for _ in range(30):
        page.keyboard.press("Tab")
        if control.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("the keyboard does not reach it")


def test_from_a_waiting_approval_through_the_diff_to_a_landed_commit_by_keyboard(ws, project, page):
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()
    assert page.url.count("/") == 3
    assert page.url.endswith("/")
    project.run(f"echo 안녕하세요 > src/greeting.txt; echo '{MARKUP}' > 'src/{MARKUP}'", "manual", "greet")
    before = project.git("rev-parse", "main")

    expect(page.get_by_role("heading", name="1 thing needs you")).to_be_visible()
    tab_to(page, page.get_by_role("link", name="Review the change"))
    page.keyboard.press("Enter")
    expect(page.locator(".diff .remove td")).to_have_text(["-Hello"])
    expect(page.locator(".diff .add td")).to_have_text([f"+{MARKUP}", "+안녕하세요"])
    expect(page.locator(".file .id")).to_have_text([f"src/{MARKUP}", "src/greeting.txt"])
    assert project.git("rev-parse", "main") == before

    ws.spawn("watch", stdout=subprocess.DEVNULL)
    tab_to(page, page.get_by_role("button", name="Approve"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Approved greet.")
    expect(page.locator("h1 .state")).to_contain_text("done")
    expect(page.locator("#terms")).to_contain_text(project.git("rev-parse", "main")[:12])
    assert project.git("rev-parse", "main^") == before
    assert project.git("show", "main:src/greeting.txt") == "안녕하세요"


def test_another_change_never_slips_under_the_approve_button(ws, project, page):
    project.run("echo attempt $RECONCILE_ATTEMPT > src/greeting.txt", "manual", "greet")
    page.goto(page.url + "tasks/greet")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    for words in (("reject", "greet"), ("retry", "greet")):
        ws.cli(*words)
        ws.settle()
    page.context.set_offline(False)

    expect(page.get_by_role("alert")).to_contain_text("a different change")
    expect(page.locator(".diff .add td")).to_have_text(["+attempt 1"])
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("status")).to_contain_text("has changed since you looked")
    assert ws.state("greet") == "awaiting_approval"


def test_updates_leave_a_half_typed_note_alone_and_pages_fit_a_phone(ws, project, page):
    page.set_viewport_size({"width": 360, "height": 740})
    ws.pipeline(
        step("a", f"{until_exists('go')}; echo {'w' * 300}"),
        *(step(f"{'long' * 20}-{number}") for number in range(200)),
        gates=[
            {"id": "open", "check": ["true"]},
            {"id": "ok", "approval": "each_run", "before": [f"{'long' * 20}-{number}" for number in range(200)]},
        ],
    )
    ws.cli("run", "p")
    home = page.url
    page.locator("#gate-p-1\\.ok summary").click()
    page.keyboard.press("Tab")
    page.keyboard.type("아직")
    ws.write("go", "")
    project.run(f"echo {'w' * 300} > src/greeting.txt", "manual", "greet")
    expect(page.get_by_role("heading", name="2 things need you")).to_be_visible()
    page.keyboard.type(" 안 됨")
    page.get_by_role("button", name="Reject gate").click()
    expect(page.get_by_role("status")).to_have_text("Rejected p-1.ok.")
    assert ws.show("p-1.ok")["reason"].endswith("아직 안 됨")

    for path in ("", "activity", "permissions", "tokens", "plan", "tasks/greet", "tasks/p-1.a", "runs/p-1"):
        page.goto(home + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    expect(page.locator(".node")).to_have_count(203)
    expect(page.locator(".node.off", has_text="ok")).to_have_count(1)


def test_a_page_that_is_slow_to_come_says_that_it_is_loading(page):
    said = []
    page.expose_function("report", lambda text: said.append(text))
    page.locator("#loading").evaluate(
        "p => new MutationObserver(() => report(p.textContent)).observe(p, {childList: true})"
    )

    def answer_late(route):
        page.wait_for_timeout(1500)
        route.continue_()

    page.route("**/stats", answer_late, times=1)
    page.get_by_role("link", name="Stats").click()
    page.wait_for_url("**/stats")

    assert said[0] == "Loading…"
    expect(page.locator("#loading")).to_be_empty()
