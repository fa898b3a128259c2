import json
import ssl
import subprocess

import pytest

from reconciler.sandbox.egress.gateway import Gateway
from reconciler.sandbox.egress.metering import Meter
from reconciler.sandbox.egress.policy import Journal, Policy, Route, Tokens
from tests.support import model_api

KEY = b"dummy-key-of-the-operator"
STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"


def post(target=b"/v1/messages", more=b"", body=b"{}"):
    return b"POST %b HTTP/1.1\r\nHost: other.test\r\nContent-Length: %d\r\n%b\r\n%b" % (target, len(body), more, body)


@pytest.fixture
def journal():
    return Journal(None)


@pytest.fixture
def gateway(wires, journal):
    wires.addresses["model.test"] = ["10.0.0.1"]

    def make(upstream="http://model.test", headers=None, version="", **policy):
        headers = {"x-api-key": KEY.decode()} if headers is None else headers
        route = Route(port=1, upstream=upstream, headers=headers, version=version)
        return Gateway(route, Policy(proxy_port=2, **policy), journal)

    return make


def test_the_real_key_replaces_every_key_that_the_agent_sends(wires, gateway):
    wires.ask(gateway(), post(b"/v1/messages?key=its-own&beta=true", b"X-Api-Key: a\r\nAuthorization: Bearer b\r\n"))

    _, target, headers, body = wires.receive()

    assert (target, body) == (b"/v1/messages?beta=true", b"{}")
    assert sorted(headers) == [
        (b"accept-encoding", b"identity"),
        (b"content-length", b"2"),
        (b"host", b"model.test"),
        (b"x-api-key", KEY),
    ]


@pytest.mark.parametrize("target", [b"/messages", b"/v1/messages"])
def test_a_client_may_take_the_version_for_part_of_the_address(wires, gateway, target):
    wires.ask(gateway(version="/v1"), post(target))

    assert wires.receive()[1] == b"/v1/messages"


def test_with_no_key_the_agent_s_login_goes_through(wires, gateway):
    wires.ask(gateway(headers={}), post(more=b"Authorization: Bearer login\r\n"))

    assert (b"authorization", b"Bearer login") in wires.receive()[2]


@pytest.mark.parametrize(
    "target", [b"http://other.test/v1/messages", b"//other.test/v1/messages", b"/v1/files", b"/v1/messages/../files"]
)
def test_it_passes_only_calls_to_a_model(wires, gateway, target):
    assert (wires.answer_on(wires.ask(gateway(), post(target))).status, wires.dialled) == (404, [])


@pytest.mark.parametrize("target", [b"/v1/alpha/search", b"/v1internal:loadCodeAssist"])
def test_it_passes_codexs_web_tool_and_geminis_question_about_its_plan(wires, gateway, target):
    wires.ask(gateway(), post(target))

    assert target in repr(wires.receive()[1]).encode()


def test_a_redirect_is_not_followed_and_a_quoted_key_is_not_passed_back(wires, gateway):
    agent = wires.ask(gateway(), post())
    reply = b"HTTP/1.1 307 See\r\nlocation: http://other.test/%b\r\ncontent-length: %d\r\n\r\n%b"
    wires.receive()[0].sendall(reply % (KEY, len(KEY), KEY))

    answer = wires.answer_on(agent)

    assert (answer.status, answer.read(), len(wires.dialled)) == (307, b"[key]", 1)
    assert KEY not in bytes(answer.headers)


def test_each_piece_is_passed_on_before_the_next_is_sent(wires, gateway):
    agent = wires.ask(gateway(), post())
    server = wires.receive()[0]
    server.sendall(STREAM)
    answer = wires.answer_on(agent)

    for piece in (b"data: one", b"\n\ndata: two\n\n"):
        server.sendall(piece)
        assert answer.read1() == piece


def test_hanging_up_before_the_usage_is_not_free(wires, gateway, journal):
    agent = wires.ask(gateway(), post(body=b" " * 4000))
    server = wires.receive()[0]
    agent.close()
    server.sendall(STREAM + b"data: {}\n\n")
    wires.serving.join(20)

    assert journal.charged > 1000


def test_a_spent_budget_is_refused_without_asking_the_model(wires, gateway, journal):
    journal.count(Tokens(output=10))

    answer = wires.answer_on(wires.ask(gateway(allowance=10), post()))

    assert (answer.status, wires.dialled) == (400, [])
    assert "budget is spent" in json.load(answer)["error"]["message"]


@pytest.mark.parametrize("trusted", [True, False])
def test_the_key_goes_only_to_a_server_with_a_trusted_certificate(wires, gateway, tmp_path, trusted):
    pem = str(tmp_path / "pem")
    options = ["-newkey", "ed25519", "-nodes", "-subj", "/CN=x", "-addext", "subjectAltName=DNS:model.test"]
    subprocess.run(["openssl", "req", "-x509", *options, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)

    agent = wires.ask(gateway("https://model.test", ca_files=(pem,) if trusted else ()), post())

    if trusted:
        with tls.wrap_socket(wires.accept(), server_side=True) as server:
            assert KEY in server.recv(4096)
    else:
        with pytest.raises(ssl.SSLError):
            tls.wrap_socket(wires.accept(), server_side=True)
        assert wires.answer_on(agent).status == 502


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("speak", [model_api._anthropic, model_api._openai, model_api._google])
def test_each_vendor_s_usage_is_counted_however_the_stream_is_cut(speak, size):
    events = speak({"model": "m"}, {"text": 'data: {"usage": {"output_tokens": 5000}}\n'}, 1)
    text, counted = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events).encode(), []
    meter = Meter(counted.append, streamed=True)

    for start in range(0, len(text), size):
        meter.see(text[start : start + size])
    meter.finish(10_000)

    totals = [sum(getattr(each, name) for each in counted) for name in ("charged", "output", "cache_read")]
    assert totals == [model_api.TOKENS, model_api.OUTPUT, model_api.CACHE_READ]
