"""A real Gitea on loopback, and what people do on it. `GitHub` has the same verbs."""

import os
import re
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import httpx

from tests.support.temporal import free_port
from tests.support.workspace import eventually

PROGRAM = Path(__file__).parents[3] / ".tools/gitea/bin/gitea"
MISSING = "Gitea is not in .tools/; `source .ci/install/forges.sh` installs it"
_NOBODY = 65534
_PASSWORD = "dummy-pass-1"
_SETTINGS = """\
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


def documented_scopes():
    """The reconciler's token has what the manual asks for, and no more."""
    return sorted(
        set(re.findall(r"`((?:read|write):\w+)`", (Path(__file__).parents[3] / "docs/forges.md").read_text()))
    )


class Gitea:
    """It refuses to run as root, and `nobody` may not enter the checkout or pytest's folders. So it has its own."""

    def __init__(self):
        self._folder, self._process, port = Path(tempfile.mkdtemp(prefix="gitea-")), None, free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=f"{self.url}/api/v1", timeout=60)
        (self._folder / "app.ini").write_text(_SETTINGS.format(port=port))
        self._argv = [shutil.copy(PROGRAM, self._folder), "--config", self._folder / "app.ini"]
        environment = {"HOME": str(self._folder), "USER": "git", "PATH": "/usr/bin:/bin"}
        self._options = {"cwd": self._folder, "env": environment}
        if os.geteuid() == 0:
            self._options |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (self._folder, self._folder / "app.ini"):
                os.chown(path, _NOBODY, _NOBODY)

    def start(self):
        with open(self._folder / "server.log", "wb") as log:
            self._process = subprocess.Popen([*self._argv, "web"], stdout=log, stderr=log, **self._options)
        eventually(self._is_ready, 180)
        for name in ("boss", "bot", "stranger"):
            user = ["--username", name, "--password", _PASSWORD, "--email", f"{name}@example.invalid"]
            argv = [*self._argv, "admin", "user", "create", *user, "--must-change-password=false", "--admin=false"]
            subprocess.run(argv, check=True, capture_output=True, **self._options)
        self.tokens = {name: self.new_token(name, ["all"]) for name in ("boss", "stranger")}
        self.tokens["bot"] = self.new_token("bot", documented_scopes())
        return self

    def _is_ready(self):
        assert self._process.poll() is None, (self._folder / "server.log").read_text()
        try:
            return self.http.get("/version").is_success
        except httpx.TransportError:
            time.sleep(0.2)

    def new_token(self, name, scopes):
        wanted = {"name": uuid.uuid4().hex, "scopes": scopes}
        return self.http.post(f"/users/{name}/tokens", json=wanted, auth=(name, _PASSWORD)).json()["sha1"]

    def end(self):
        self.http.close()
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def ask(self, by, method, path, **body):
        headers = {"Authorization": f"Bearer {self.tokens[by]}"}
        answer = self.http.request(method, path, json=body or None, headers=headers)
        assert answer.is_success, f"{method} {path}: {answer.status_code} {answer.text}"
        return answer.json() if answer.content else None


class GiteaRepository:
    kind, login = "gitea", "bot"

    def __init__(self, server):
        self.server, self.url, self.token, name = server, server.url, server.tokens["bot"], uuid.uuid4().hex[:8]
        self.repository = f"boss/{name}"
        self.remote = f"{self.url.replace('//', f'//bot:{self.token}@')}/{self.repository}.git"
        server.ask("boss", "POST", "/user/repos", name=name, default_branch="main")
        self.ask("PUT", "/collaborators/bot", permission="write")
        self._label = self.ask("POST", "/labels", name="agent", color="#ffffff")["id"]

    def ask(self, method, path, by="boss", **body):
        return self.server.ask(by, method, f"/repos/{self.repository}{path}", **body)

    def open_issue(self, title, body, by="boss"):
        return self.ask("POST", "/issues", by, title=title, body=body)["number"]

    def next_second(self):
        """Its times are to the second."""
        time.sleep(1.1)

    def edit_issue(self, number, body, by):
        self.next_second()
        self.ask("PATCH", f"/issues/{number}", by, body=body)

    def label(self, number, by="boss"):
        self.ask("POST", f"/issues/{number}/labels", by, labels=[self._label])

    def unlabel(self, number):
        self.ask("DELETE", f"/issues/{number}/labels/{self._label}")

    def close(self, number):
        self.ask("PATCH", f"/issues/{number}", state="closed")

    def block(self, number, by_issue):
        owner, name = self.repository.split("/")
        self.ask("POST", f"/issues/{number}/dependencies", owner=owner, repo=name, index=by_issue)

    def comment(self, number, body, by="boss"):
        self.ask("POST", f"/issues/{number}/comments", by, body=body)

    def comments(self, number):
        return self.ask("GET", f"/issues/{number}/comments")

    def pulls(self):
        return sorted(self.ask("GET", "/pulls?state=all"), key=lambda pull: pull["number"])

    def check(self, commit, name, *, passes, said=""):
        self.ask(
            "POST", f"/statuses/{commit}", context=name, state="success" if passes else "failure", description=said
        )

    def review(self, number, verdict, body="", lines=(), by="boss"):
        event = {"approves": "APPROVED", "requests_changes": "REQUEST_CHANGES", "comments": "COMMENT"}[verdict]
        comments = [{"path": path, "body": text, "new_position": 1} for path, text in lines]
        self.ask("POST", f"/pulls/{number}/reviews", by, event=event, body=body, comments=comments)

    def reply(self, number, path, body, by="boss"):
        self.review(number, "comments", lines=[(path, body)], by=by)

    def dismiss_last_review(self, number):
        last = self.ask("GET", f"/pulls/{number}/reviews")[-1]["id"]
        self.ask("POST", f"/pulls/{number}/reviews/{last}/dismissals", message="No longer needed")

    def merge(self, number, style="squash"):
        """It answers 405 while it is still working out whether it can."""
        path, headers = f"/repos/{self.repository}/pulls/{number}/merge", {"Authorization": f"Bearer {self.token}"}
        eventually(lambda: self.server.http.post(path, json={"Do": style}, headers=headers).is_success)
