"""A stand-in for the services that renew the three CLIs' logins.

    python login_api.py FOLDER COMMAND...

runs the command behind a proxy on loopback, which answers every request itself and makes no outgoing connection.
It lists the refresh tokens that it was sent in FOLDER/renewals.
"""

import base64
import contextlib
import json
import os
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

RENEWED = "dummy-renewed"
_HOSTS = ("platform.claude.com", "auth.openai.com", "oauth2.googleapis.com")


def web_token(name, **claims):
    """One that begins with its name."""
    return f"{name}.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.unsigned"


def codex_login(name, seconds=3600, plan="plus"):
    about = {"https://api.openai.com/auth": {"chatgpt_plan_type": plan, "chatgpt_account_id": "account"}}
    tokens = {"id_token": web_token("dummy", **about), "access_token": web_token(name, exp=int(time.time() + seconds))}
    tokens |= {"refresh_token": "dummy-refresh", "account_id": "account"}
    return {"tokens": tokens, "last_refresh": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}


def saved_login(cli, name, seconds):
    """The place of a CLI's login in the home folder, and its text."""
    until = (time.time() + seconds) * 1000
    claude = {"accessToken": name, "refreshToken": "dummy-refresh", "expiresAt": until, "scopes": ["user:inference"]}
    gemini = {"access_token": name, "refresh_token": "dummy-refresh", "expiry_date": until, "token_type": "Bearer"}
    place, login = {
        "claude": (".claude/.credentials.json", {"claudeAiOauth": claude}),
        "codex": (".codex/auth.json", codex_login(name, seconds)),
        "gemini": (".gemini/oauth_creds.json", gemini),
    }[cli]
    return place, json.dumps(login)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)

    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        request = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        with self.server.renewals.open("a") as renewals:
            print(request.get("refresh_token", ""), file=renewals)
        tokens = {"access_token": RENEWED, "refresh_token": "dummy-next", "expires_in": 3600, "scope": "user:inference"}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body := json.dumps(tokens).encode())))
        self.end_headers()
        self.wfile.write(body)


def main(folder, *command):
    key, certificate = f"{folder}/key.pem", f"{folder}/certificate.pem"
    names = ["-subj", "/CN=x", "-addext", "subjectAltName=" + ",".join(f"DNS:{host}" for host in _HOSTS)]
    names += ["-addext", "basicConstraints=critical,CA:FALSE"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, *files], capture_output=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.tls, server.renewals = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Path(folder, "renewals")
    server.tls.load_cert_chain(certificate, key)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {"HTTPS_PROXY": f"http://127.0.0.1:{server.server_port}", "NODE_EXTRA_CA_CERTS": certificate}
    variables["CODEX_CA_CERTIFICATE"] = certificate
    return subprocess.call(command, env=os.environ | variables)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
