"""A real Temporal server on loopback, and workers in folders of their own."""

import contextlib
import json
import os
import select
import socket
import subprocess
import threading
from pathlib import Path

from reconciler.process import claims
from tests.support.workspace import RECONCILE, eventually

PROGRAM = Path(__file__).parents[2] / ".tools/temporal/bin/temporal"
MISSING = "Temporal's server is not in .tools/; `source .ci/install/temporal.sh` installs it"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        self.address = f"127.0.0.1:{self.port}"
        folder.mkdir(parents=True, exist_ok=True)
        self._environment = {"HOME": str(folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    def start(self, database="temporal.db"):
        argv = [PROGRAM, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
        argv += ["--db-filename", self.folder / database, "--sqlite-pragma", "journal_mode=WAL"]
        argv += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        with open(self.folder / "server.log", "ab") as log:
            self.process = subprocess.Popen(argv, env=self._environment, stdout=log, stderr=log)

        def ready():
            assert self.process.poll() is None, (self.folder / "server.log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0 and self._ask("list").returncode == 0

        eventually(ready)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _ask(self, *args):
        argv = [PROGRAM, "workflow", *args, "--address", self.address, "--output", "json"]
        return subprocess.run(argv, env=self._environment, capture_output=True, text=True)

    def workflow(self, *args):
        done = self._ask(*args)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout or "null")

    def workflow_ids(self, queue):
        listed = self.workflow("list", "--query", f"TaskQueue = '{queue}'")
        return sorted(each["execution"]["workflowId"] for each in listed or ())


class Worker:
    def __init__(self, folder, *args, env=None):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._log = folder.with_suffix(".log")
        with open(self._log, "wb") as log:
            argv = [*RECONCILE, "worker", *map(str, args)]
            self.process = subprocess.Popen(argv, cwd=folder, env=os.environ | (env or {}), stdout=log, stderr=log)

    def __truediv__(self, relative):
        return self.folder / relative

    def said(self):
        return self._log.read_text()

    def ready(self):
        eventually(lambda: "serves the queue" in self.said() or self.process.poll() is not None)
        assert self.process.poll() is None, self.said()
        return self

    def end(self):
        self.process.kill()
        self.process.wait()
        for job in (self.folder / "state/jobs").glob("[!.]*"):
            eventually(lambda job=job: claims.kill(job) or claims.probe(job).phase == "ended")


class Cable:
    """Carries connections to a port on loopback, through TLS if given a context, until it is cut."""

    def __init__(self, port, tls=None):
        self._target, self._tls = ("127.0.0.1", port), tls
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.whole = threading.Event()
        """While it is clear, nothing gets through and nothing is refused."""
        self.whole.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, near):
        with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
            near = closing.enter_context(self._tls.wrap_socket(near, server_side=True) if self._tls else near)
            far = closing.enter_context(socket.create_connection(self._target))
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    self.whole.wait()
                    (far if source is near else near).sendall(data)

    def close(self):
        self.whole.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
