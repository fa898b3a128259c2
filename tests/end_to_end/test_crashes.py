import pytest

from tests.support.crashing import sweep
from tests.support.workspace import eventually, step, until_exists


@pytest.mark.sampled(1)
@pytest.mark.parametrize("share", range(4))
def test_a_kill_at_any_write_changes_nothing(make_workspace, share):
    def arrange(ws):
        fails_once = """[ $RECONCILE_ATTEMPT = 2 ] && echo '{"tokens": 7, "summary": "s"}' > $RECONCILE_RESULT"""
        steps = step("a", fails_once, attempts=2), step("b", depends_on="a")
        ws.pipeline(*steps, gates=[{"id": "ok", "approval": "each_run"}])
        ws.write("state/gates/p-1.ok.approved", "")

    def drive(ws):
        if ws.cli("show", "p-1", code=None).code:
            ws.cli("run", "p")
        ws.settle()

    expected, points = sweep(make_workspace, arrange, drive, share=share, shares=4, thorough=True)

    assert expected["starts"] == ["a", "a", "b"]
    assert expected["runs"] == {"p-1": "succeeded"}
    assert points > 50


def test_a_running_step_is_adopted_by_eight_ticks_at_once(ws):
    ws.pipeline(step("slow", until_exists("go")), step("next", depends_on="slow"))
    first = ws.spawn("run", "p", "--wait")
    eventually(ws.lines)
    first.kill()
    first.wait()

    assert [tick.wait() for tick in [ws.spawn() for _ in range(8)]] == [0] * 8
    assert (ws.state("p-1.slow"), ws.lines()) == ("running", ["slow"])

    ws.write("go", "")
    assert [tick.wait() for tick in [ws.spawn("watch", "--until-idle") for _ in range(8)]] == [0] * 8
    assert (ws.state("p-1"), ws.lines()) == ("succeeded", ["slow", "next"])
    assert len(ws.notices("completion")) == 2
