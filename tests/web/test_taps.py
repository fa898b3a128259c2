"""No tap decides what was not seen, and no typed word is dropped. The page's clock moves only when a test moves it."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import serve
from tests.support.workspace import eventually, step
from tests.web.test_phone import middle_of, two_gates

expect.set_options(timeout=90_000)
ASK = json.dumps({"status": "needs_input", "question": "Which currency?", "options": ["원화", "dollars"]})
ASKS_ONCE = f"if [ $RECONCILE_ATTEMPT = 1 ]; then echo '{ASK}' > $RECONCILE_RESULT; else echo x > job.txt; fi"
_COUNTING = """window.seen = {click: 0, submit: 0};
for (const name in seen) addEventListener(name, () => seen[name]++, true)"""


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context(viewport={"width": 390, "height": 844}, has_touch=True, is_mobile=True) as context:
        context.set_default_timeout(90_000)
        context.add_init_script(_COUNTING)
        context.clock.install(time=0)
        context.clock.pause_at(3600)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def visit(ws, page, path=""):
    page.goto(serve(ws).replace("?", f"{path}?"))
    page.clock.run_for(1100)


def decides(page, control):
    """Tap it with a bare finger, which waits for nothing, and say whether that sent its form."""
    control.evaluate("control => control.scrollIntoView({block: 'center'})")
    before = page.evaluate("seen")
    page.touchscreen.tap(*middle_of(control))
    eventually(lambda: page.evaluate("seen.click") > before["click"])
    return page.evaluate("seen.submit") > before["submit"]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def poll_until(page, shown):
    eventually(lambda: shown.count() or page.clock.run_for(100))


def test_the_page_behind_a_link_takes_no_tap_in_its_first_second(ws, project, page):
    project.run("echo 'rm -rf /backup' > job.txt")
    visit(ws, page)
    with page.expect_navigation():
        page.get_by_role("link", name="Look into it").tap()

    for _ in range(2):
        assert not decides(page, button(page, "Allow 1 file"))
        assert not decides(page, button(page, "Dismiss"))
        page.clock.run_for(900)
    assert decides(page, button(page, "Allow 1 file"))
    expect(page.get_by_role("status")).to_contain_text("Widened the scope")


ARRIVALS = {
    "reload": lambda page: page.reload(),
    "back": lambda page: (page.goto(page.url + "tokens"), page.go_back()),
    "cache": lambda page: page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))"),
    "tab": lambda page: page.evaluate("document.dispatchEvent(new Event('visibilitychange', {bubbles: true}))"),
}


def test_every_way_of_coming_to_a_page_starts_its_first_second(ws, page):
    two_gates(ws)
    visit(ws, page)
    for name, arrive in ARRIVALS.items():
        expect(button(page, "Approve")).to_be_enabled()
        arrive(page)
        assert not decides(page, button(page, "Approve")), name
        page.clock.run_for(1100)
    assert decides(page, button(page, "Approve"))


def test_no_button_works_before_the_script_has_run(ws, project, page):
    project.run(ASKS_ONCE)
    visit(ws, page, "tasks/t")
    page.route("**/dashboard.js", lambda route: route.abort())
    page.reload()

    assert page.locator("form[method=post] button").count() > 4
    assert page.locator("form[method=post] button:enabled").count() == 0


def test_a_finger_that_came_down_too_early_decides_nothing_when_it_lifts(ws, page):
    two_gates(ws)
    page.goto(serve(ws))
    page.mouse.move(*middle_of(button(page, "Approve")))
    page.mouse.down()
    page.clock.run_for(1100)
    page.mouse.up()

    assert page.evaluate("[seen.click, seen.submit]") == [1, 0]


def test_a_live_update_that_moves_a_button_starts_another_second(ws, page):
    two_gates(ws)
    visit(ws, page)
    ws.cli("approve", "p-1.ok")
    poll_until(page, page.get_by_role("heading", name="1 thing needs you"))

    assert not decides(page, button(page, "Approve"))
    page.clock.run_for(1100)
    assert decides(page, button(page, "Approve"))


def test_cancel_works_on_a_running_task_and_not_from_a_page_that_missed_its_question(ws, project, page):
    project.start_held(f"echo '{ASK}' > $RECONCILE_RESULT")
    visit(ws, page, "tasks/t")
    page.get_by_text("Cancel…").tap()
    project.release()

    assert decides(page, button(page, "Cancel task"))
    expect(page.get_by_role("status")).to_contain_text("has changed since you looked")
    expect(page.get_by_text("Its agent asks")).to_be_visible()
    expect(button(page, "Cancel task")).to_be_hidden()
    assert ws.state("t") == "awaiting_input"

    (project.out / "go").unlink()
    ws.cli("answer", "t", "won")
    ws.tick_until(lambda: ws.state("t") == "running")
    page.reload()
    page.clock.run_for(1100)
    page.get_by_text("Cancel…").tap()
    assert decides(page, button(page, "Cancel task"))
    expect(page.get_by_role("status")).to_have_text("Cancelling t.")


def test_an_option_takes_the_words_and_paths_beside_it_even_after_signing_in_again(ws, project, page):
    project.run(ASKS_ONCE)
    link = serve(ws)
    page.goto(link.replace("?", "tasks/t?"))
    page.get_by_label("Or in your own words").fill("반올림 없이")
    page.locator("[id^=question]").get_by_label("Paths to add").fill("job.txt")
    page.evaluate("localStorage.clear()")
    page.clock.run_for(1100)
    assert decides(page, button(page, "dollars"))
    page.get_by_label("Sign in to decide").fill(link.partition("token=")[2])
    with page.expect_navigation():
        button(page, "Sign in").tap()
    page.clock.run_for(1100)

    assert decides(page, button(page, "dollars"))
    expect(page.get_by_role("status")).to_contain_text("Answered t.")
    assert project.settled()["state"] == "done"
    assert "The answer:\n\ndollars\n\n반올림 없이" in project.prompt(2)
    expect(page.get_by_text("Its agent asks")).to_be_hidden()
    expect(page.get_by_role("region", name="Not sent")).to_be_hidden()


def test_words_whose_form_has_gone_are_kept_until_they_are_discarded(ws, page):
    ws.pipeline(step("a"), gates=[{"id": "ok", "approval": "each_run"}])
    ws.cli("run", "p")
    visit(ws, page)
    page.get_by_text("Reject…").tap()
    page.get_by_label("Why").fill("아직 안 됨")
    ws.cli("approve", "p-1.ok")
    poll_until(page, page.get_by_role("heading", name="Nothing needs you"))

    unsent = page.get_by_role("region", name="Not sent")
    expect(unsent).to_be_in_viewport()
    page.reload()
    expect(unsent.get_by_role("textbox")).to_have_value("아직 안 됨")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.clock.run_for(1100)
    button(page, "Discard").tap()
    page.reload()
    expect(unsent).to_be_hidden()
