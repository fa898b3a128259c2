import pytest

from reconciler.engine.reconciler import Reconciler
from tests.support.bot_api import BotApi
from tests.support.workspace import eventually


@pytest.fixture
def api():
    served = BotApi()
    yield served
    served.close()


@pytest.fixture
def drain(ws, clock):
    """Like a tick, but it moves the clock where a tick would sleep, and waits for a call however slow the machine."""

    def drain(until=lambda: True):
        with Reconciler(ws.root) as reconciler:

            def quiet():
                done = reconciler.run_pass()
                if done.moved or any(not job.background for job in done.effects.jobs):
                    return False
                if "hold" in done.plan.wakes:
                    clock.advance(done.plan.wakes["hold"] - reconciler.context.clock.now())
                    return False
                return until()

            eventually(quiet)

    return drain
