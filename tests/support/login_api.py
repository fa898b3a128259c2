"""A stand-in for the service that renews Claude Code's login.

    python login_api.py FOLDER COMMAND...

runs the command behind a proxy on loopback, which answers every request itself and makes no outgoing connection.
It lists the refresh tokens that it was sent in FOLDER/renewals.
"""

import contextlib
import json
import os
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RENEWED = "dummy-renewed"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with self.server.renewals.open("a") as renewals:
            print(request.get("refresh_token", ""), file=renewals)
        tokens = {"access_token": RENEWED, "refresh_token": "dummy-next", "expires_in": 3600, "scope": "user:inference"}
        self.send_response(200)
        self.send_header("content-length", str(len(body := json.dumps(tokens).encode())))
        self.end_headers()
        self.wfile.write(body)


def main(folder, *command):
    key, certificate = f"{folder}/key.pem", f"{folder}/certificate.pem"
    names = ["-subj", "/CN=x", "-addext", "subjectAltName=DNS:platform.claude.com"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, *files], capture_output=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.tls, server.renewals = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Path(folder, "renewals")
    server.tls.load_cert_chain(certificate, key)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {"HTTPS_PROXY": f"http://127.0.0.1:{server.server_port}", "NODE_EXTRA_CA_CERTS": certificate}
    return subprocess.call(command, env=os.environ | variables)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
