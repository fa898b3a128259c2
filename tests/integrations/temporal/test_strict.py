"""A worker holds the key and runs the gateway. Its server is our own, and nothing else is dialled."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from reconciler.agents.sandbox import why_unavailable
from tests.support.project import Project

KEY = "dummy-key-of-the-worker"


@pytest.fixture
def model():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.keys.append(self.headers["x-api-key"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"usage": {"input_tokens": 7, "output_tokens": 3}}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_worker_confines_the_agent_and_its_setup(farm, ws, model, tmp_path):
    if problem := why_unavailable(strict=True):
        pytest.skip(problem)
    project, home = Project(ws), tmp_path / "home-of-worker"
    home.mkdir()
    (home / "private").touch()
    project.add_remote()
    team = {"sandbox": "strict", "env": ["ANTHROPIC_API_KEY"], "writable": [str(project.out)]}
    project.team("dev", task_queue=farm.queue, **team)
    ws.configure(repository={"setup": [["sh", "-c", f"(env; ls ~) > {project.out}/setup"]]})
    url = f"http://127.0.0.1:{model.server_port}"
    farm.worker(env={"HOME": str(home), "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url})

    shown = project.run(
        "(env; ls ~) > $OUT/agent; git log -p; curl -fsS -X POST $ANTHROPIC_BASE_URL/v1/messages; "
        "curl -s http://unlisted.test; touch src/new"
    )

    assert (shown["state"], shown["tokens"], model.keys) == ("done", 10, [KEY])
    assert [each["host"] for each in shown["refused_hosts"]] == ["unlisted.test:80"]
    for name in ("setup", "agent"):
        seen = (project.out / name).read_text()
        assert KEY not in seen
        assert "private" not in seen.split()
