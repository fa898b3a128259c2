"""A worker holds the key and runs the gateway. Its server is our own, and nothing else is dialled."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from reconciler.sandbox.bubblewrap import why_unavailable
from tests.support.project import Project
from tests.support.workspace import eventually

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


def test_a_worker_confines_the_agent_and_its_setup_by_default(farm, ws, model, tmp_path):
    if problem := why_unavailable(strict=True):
        pytest.skip(problem)
    project, home = Project(ws), tmp_path / "home-of-worker"
    home.mkdir()
    (home / "private").touch()
    project.add_remote()
    team = {
        "command": ["sh", "-c", "sed -n 's/^[$] //p' | OUT=$0 sh -e", str(project.out)],
        "env": ["ANTHROPIC_API_KEY"],
        "writable": [str(project.out)],
    }
    ws.configure(teams={"dev": team | {"task_queue": farm.queue}})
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


@pytest.mark.parametrize("stage", ["attempt", "verify"])
def test_a_worker_without_bubblewrap_runs_nothing(farm, ws, broken_bwrap, stage):
    project = Project(ws)
    project.add_remote()
    ran = ["touch", str(project.out / "ran")]
    team = {"command": ran, "task_queue": farm.queue} if stage == "attempt" else {"agent": "external"}
    ws.configure(teams={"dev": team}, temporal={"verify_queue": farm.queue}, repository={"verify": [ran]})
    farm.worker()
    project.start("true")
    if stage == "verify":
        farm.until_reason("reconcile finish", "t")
        ws.write(f"{ws.show('t')['workdir']}/src/new", "")
        ws.write("memory/events/t.done", "")

    farm.until_reason("No permissions to create new namespace", "t")

    assert not (project.out / "ran").exists()


def test_a_clone_with_the_only_copy_of_its_work_is_not_pruned(farm, ws):
    project = Project(ws)
    project.add_remote()
    project.team("dev", task_queue=farm.queue)
    first = farm.worker()
    shown = project.run("printf 'ghp_%s\\n' aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5 > src/token")
    clone = Path(shown["reason"].rpartition(" in ")[2].split()[0].rstrip(".;"))
    assert (shown["state"], (clone / "src/token").exists()) == ("escalated", True)
    first.end()

    (first.folder / "reconciler.yaml").write_text("{teams: {any: {}}, limits: {retention_days: 0.000001}}")
    clone.with_name(f"{clone.name}@stale").touch()
    time.sleep(0.2)  # Longer than the retention.
    farm.workers.clear()  # The next one then starts in the same folder.
    farm.worker()

    eventually(lambda: not any(clone.parent.glob("*@stale")))
    farm.workers[0].process.terminate()  # It finishes pruning first.
    farm.workers[0].process.wait()
    assert (clone / "src/token").exists()
