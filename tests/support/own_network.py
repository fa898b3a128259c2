"""A network namespace that has only loopback and a hosts file of ours, with one web server in it.

    network = OwnNetwork(tmp_path)
    network.reconcile(ws, "watch", "--until-idle")    # or `network.run(...)` for any command
    network.requests    # what the server was asked: method, path, host, headers

Every name in NAMES is at ADDRESS. The server answers on PORT with the files of `network.files`, and as a model's API
for any POST. Run as a program, this file is that server.
"""

import json
import os
import subprocess
import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ADDRESS, PORT, OTHER_PORT = "127.0.0.2", 8801, 8802
NAMES = ("listed.test", "unlisted.test", "model.test")
TOKENS = 1000


class _Handler(SimpleHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def parse_request(self):
        if parsed := super().parse_request():
            headers = {name.lower(): value for name, value in self.headers.items()}
            with open("../requests.jsonl", "a") as log:
                print(json.dumps({"method": self.command, "path": self.path, **headers}), file=log)
        return parsed

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps({"usage": {"input_tokens": TOKENS - 100, "output_tokens": 100}}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _serve():
    import threading

    for port in (PORT, OTHER_PORT):
        threading.Thread(target=ThreadingHTTPServer(("", port), _Handler).serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


class OwnNetwork:
    def __init__(self, folder):
        """`problem` says why it could not be made."""
        self.files = Path(folder) / "network/files"
        self.files.mkdir(parents=True)
        (self.files / "hello").write_text("hello\n")
        hosts = self.files.with_name("hosts")
        hosts.write_text(f"127.0.0.1 localhost\n{ADDRESS} {' '.join(NAMES)}\n")
        user = ["--map-current-user", "--keep-caps"] if os.getuid() else []
        script = 'PATH="$PATH:/usr/sbin" ip link set lo up && mount --bind "$0" /etc/hosts && exec "$@"'
        argv = ["unshare", "--net", "--mount", *user, "sh", "-c", script, hosts, sys.executable, "-S", __file__]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._server = subprocess.Popen(argv, cwd=self.files, text=True, **pipes)
        self.problem = None if self._server.stdout.readline() else self._server.stderr.read()
        user = ["--user", "--preserve-credentials"] if os.getuid() else []
        self.enter = ["nsenter", f"--target={self._server.pid}", "--net", "--mount", *user]

    def run(self, *command, cwd="/", **options):
        argv = [*self.enter, "env", f"--chdir={cwd}", *map(str, command)]
        return subprocess.run(argv, capture_output=True, text=True, timeout=240, **options)

    def reconcile(self, ws, *args):
        return self.run(sys.executable, "-m", "reconciler", *args, cwd=ws.root)

    @property
    def requests(self):
        path = self.files.with_name("requests.jsonl")
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def close(self):
        self._server.communicate()


if __name__ == "__main__":
    _serve()
