import pytest

from tests.support.workspace import step


@pytest.fixture
def held(ws):
    """Writes a pipeline whose runs wait for a person, so that they stay open and start no process."""

    def write(*triggers, name="p", **more):
        gates = [{"id": "ok", "approval": "each_run"}]
        return ws.pipeline(step("a"), name=name, gates=gates, triggers=list(triggers), **more)

    return write


@pytest.fixture
def causes(ws):
    return lambda: {run["id"]: run["cause"].partition(";")[0] for run in ws.json("status", "--all")["runs"]}
