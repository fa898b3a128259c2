import uuid

import pytest

from tests.support.temporal import MISSING, PROGRAM, Cable, Server, Worker


def _new_server(folder):
    pytest.importorskip("temporalio")
    if not PROGRAM.exists():
        pytest.skip(MISSING)
    server = Server(folder)
    try:
        yield server.start()
    finally:
        server.kill()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    yield from _new_server(tmp_path_factory.mktemp("temporal"))


@pytest.fixture
def own_server(tmp_path):
    """For a test that kills it."""
    yield from _new_server(tmp_path / "temporal")


class Farm:
    """A workspace whose team `farm` runs on a queue of its own."""

    def __init__(self, ws, server):
        self.ws, self.server, self.queue = ws, server, f"farm-{uuid.uuid4().hex}"
        self.workers, self.cables = [], []
        ws.configure(temporal={"address": server.address}, watchdog={"stop_grace_seconds": 0.5})
        self.team()

    def team(self, **settings):
        self.ws.configure(teams={"farm": {"task_queue": self.queue, "slots": 4, "sandbox": "off", **settings}})

    def worker(self, *args, address=None, env=None):
        folder = self.ws.root.parent / f"worker-{len(self.workers) + 1}"
        args = ("--task-queue", self.queue, "--address", address or self.server.address, *args)
        self.workers.append(Worker(folder, *args, env=env))
        return self.workers[-1].ready()

    def cable(self, tls=None):
        self.cables.append(Cable(self.server.port, tls))
        return self.cables[-1]

    def run(self, script, **more):
        """Start the one step `p-1.a`, which may fail once."""
        self.ws.pipeline({"id": "a", "target_team": "farm", "run": ["sh", "-c", script], "attempts": 2, **more})
        self.ws.cli("run", "p")

    def until_reason(self, words, task="p-1.a"):
        self.ws.tick_until(lambda: words in self.ws.show(task)["reason"])


@pytest.fixture
def farm(request, ws):
    farm = Farm(ws, request.getfixturevalue("own_server" if "own_server" in request.fixturenames else "shared_server"))
    yield farm
    for worker in farm.workers:
        worker.end()
    for cable in farm.cables:
        cable.close()
