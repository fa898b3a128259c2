"""Who gets in."""

import os
import re
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.dashboard import serve
from tests.support.workspace import eventually, step


def sign_in(visitor):
    """The headers that the page's script would send."""
    return {"X-Reconcile-Key": visitor.get("/?token=sesame").headers["location"].partition("#key=")[2]}


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer"}, {"Authorization": "Bearer 열려라".encode()}])
def test_every_route_wants_the_token(ws, visitor, headers):
    ws.pipeline(step("a"))
    ws.cli("run", "p", "--wait")
    paths = [re.sub(r"\{.*?\}", "1", route.path.replace("{verb}", "pause")) for route in visitor.app.routes]
    for path in [*paths, "/static/theme.css", "/missing", "/?token=", "/?token=wrong"]:
        for method in ("GET", "POST"):
            response = visitor.request(method, path, headers=headers)
            assert response.status_code == 401, (method, path)
    assert not ws.json("status")["paused"]


def test_the_link_signs_in_and_leaves_the_token_nowhere(visitor):
    response = visitor.get("/plan?token=sesame")
    assert response.headers["location"].startswith("/plan#")
    assert "httponly" in response.headers["set-cookie"].lower()
    assert "samesite=strict" in response.headers["set-cookie"].lower()
    page = visitor.get("/plan")
    assert page.status_code == 200
    assert "sesame" not in f"{response.headers}{page.headers}{page.text}"


@pytest.mark.parametrize("elsewhere", ["//other.test/", "/\\other.test", "https://other.test", "/\t/other.test"])
def test_signing_in_leads_only_to_our_own_pages(visitor, elsewhere):
    location = visitor.post("/sign-in", data={"token": "sesame", "next": elsewhere}).headers["location"]
    assert location[0] == "/"
    assert location[1] not in "/\\\t"


def test_the_cookie_alone_cannot_decide(ws, visitor):
    """Browsers hand it to every port on loopback, and so to an agent's server."""
    key = sign_in(visitor)
    assert key["X-Reconcile-Key"] not in visitor.get("/").text
    assert visitor.post("/do/pause").status_code == 403
    assert not ws.json("status")["paused"]
    assert visitor.post("/do/pause", headers=key).status_code == 200
    assert ws.json("status")["paused"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.test"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_origins_are_refused_even_with_the_token(ws, client, headers):
    assert client.post("/do/pause", headers=headers).status_code == 403
    assert client.get("/", headers=headers).status_code == 403
    assert not ws.json("status")["paused"]


def test_only_known_hosts_are_answered(client):
    hosts = ("localhost:9000", "tunnel.test", "other.test", "127.0.0.1.other.test:8377")
    assert [client.get("/", headers={"Host": host}).status_code for host in hosts] == [200, 200, 400, 400]


def test_a_long_body_is_refused_unread(visitor):
    assert visitor.post("/sign-in", data={"token": "x" * 100_000}).status_code == 413


def test_serve_listens_on_loopback_with_a_token_that_is_in_no_file(ws):
    link = urlsplit(serve(ws))
    token = link.query.removeprefix("token=")
    with httpx.Client(base_url=f"http://{link.netloc}", trust_env=False) as http:
        assert http.get("/").status_code == 401
        assert http.post("/do/pause", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    listening = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    assert [row[1] for row in listening if row[3] == "0A" and row[1].endswith(f":{link.port:04X}")] == [
        f"0100007F:{link.port:04X}"
    ]
    assert not [path for path, (_, data) in ws.snapshot().items() if data and token.encode() in data]


def test_a_persons_own_token_is_not_printed(ws):
    link = serve(ws, RECONCILE_WEB_TOKEN="sixteen-of-my-ow")
    assert "sixteen-of-my-ow" not in link
    assert httpx.get(link, headers={"Authorization": "Bearer sixteen-of-my-ow"}, trust_env=False).status_code == 200


@pytest.mark.parametrize("token", ["1234", "fifteen-letters", f"1234{' ' * 16}"])
@pytest.mark.parametrize("in_file", [False, True])
def test_a_short_token_is_refused(ws, token, in_file):
    ws.write("secrets.env", f'RECONCILE_WEB_TOKEN="{token}"\n' * in_file)
    ws.configure(env_file="secrets.env")
    server = ws.spawn("serve", "--port", 0, env=os.environ | ({} if in_file else {"RECONCILE_WEB_TOKEN": token}))
    assert server.stdout.readline() == ""
    said = server.stderr.read()
    assert (server.wait(), "at least 16" in said, "token_urlsafe" in said, token in said) == (1, True, True, False)


def test_a_new_token_goes_to_no_log_that_others_can_read(ws):
    log = ws.write("serve.log", "")
    log.chmod(0o644)
    with log.open("w") as output:
        journal = {"JOURNAL_STREAM": f"{log.stat().st_dev}:{log.stat().st_ino}"}
        refused = ws.spawn("serve", "--port", 0, stdout=output, env=os.environ | journal)
        assert (refused.wait(60), "journal" in refused.stderr.read(), log.read_text()) == (1, True, "")
        ws.spawn("serve", "--port", 0, stdout=output)
    eventually(lambda: "token=" in log.read_text())
    assert log.stat().st_mode & 0o777 == 0o600


def test_a_taken_port_is_explained(ws):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another with --port" in ws.cli("serve", "--port", taken.getsockname()[1], code=1).err


@pytest.mark.parametrize(
    ("command", "library", "ours", "extra"),
    [("serve", "uvicorn", "web", "web"), ("mcp", "mcp.server.mcpserver", "mcp", "mcp")],
)
def test_a_missing_extra_is_named(ws, monkeypatch, command, library, ours, extra):
    monkeypatch.delitem(sys.modules, f"reconciler.{ours}.server", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    assert f"pip install '.[{extra}]'" in ws.cli(command, code=1).err


@pytest.mark.parametrize(("token", "warned"), [("sesame", True), ("k3Jd9-xQ2mPz7Lw4Rt", False)])
def test_doctor_warns_of_a_short_token(ws, monkeypatch, token, warned):
    monkeypatch.setenv("RECONCILE_WEB_TOKEN", token)
    said = ws.cli("doctor", code=None).out
    assert ("short enough to guess" in said) == warned
    assert token not in said
