import base64

import pytest

from reconciler.sandbox.egress.dialing import outer_proxy
from reconciler.sandbox.egress.policy import Journal, Policy
from reconciler.sandbox.egress.proxy import Proxy

PUBLIC = "93.184.216.34"
CONNECT = b"CONNECT listed.test:443 HTTP/1.1\r\nHost: listed.test\r\n\r\n"


def proxy(**more):
    return Proxy(Policy(proxy_port=1, team="dev", hosts=("listed.test",), **more), Journal(None))


def test_a_name_is_resolved_once_and_only_a_checked_address_is_dialled(wires):
    wires.addresses["listed.test"] = ["10.0.0.1", PUBLIC]

    agent = wires.ask(proxy(), CONNECT + b"early")

    assert wires.accept().recv(99) == b"early"
    assert agent.recv(99).startswith(b"HTTP/1.1 200")
    assert (wires.looked_up, wires.dialled) == (["listed.test"], [([PUBLIC], 443)])


def test_an_unlisted_name_is_not_even_looked_up(wires):
    answer = wires.answer_on(wires.ask(proxy(), CONNECT.replace(b"listed", b"other")))

    assert (answer.status, wires.looked_up, wires.dialled) == (403, [], [])
    assert "add other.test to teams.dev.hosts" in answer.reason


@pytest.mark.parametrize("proxies", [{}, {"https": "http://outer.test:3128"}])
def test_a_listed_name_at_a_private_address_is_refused(wires, proxies):
    wires.addresses["listed.test"] = ["10.0.0.1"]

    answer = wires.answer_on(wires.ask(proxy(proxies=proxies), CONNECT))

    assert (answer.status, wires.dialled) == (403, [])
    assert b"add 10.0.0.1:443 to teams.dev.hosts" in answer.read()


def test_a_request_goes_to_the_host_that_was_checked_whatever_its_header_says(wires):
    wires.addresses["listed.test"] = [PUBLIC]

    wires.ask(proxy(), b"GET http://listed.test/a?b HTTP/1.1\r\nHost: other.test\r\n\r\n")

    assert wires.receive()[1:3] == (b"/a?b", [(b"host", b"listed.test")])


def test_the_operator_s_proxy_gets_the_tunnel_and_its_login(wires):
    wires.addresses["outer.test"] = ["10.0.0.2"]

    agent = wires.ask(proxy(proxies={"https": "http://me:p%40ss@outer.test:3128"}), CONNECT)

    server, target, headers, _ = wires.receive()
    server.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    assert agent.recv(99).startswith(b"HTTP/1.1 200")
    assert (target, wires.dialled) == (b"listed.test:443", [(["10.0.0.2"], 3128)])
    assert (b"proxy-authorization", b"Basic " + base64.b64encode(b"me:p@ss")) in headers


def test_no_proxy_is_read_as_curl_reads_it():
    proxies = {"https": "outer.test:3128", "no": ".inside.test, 10.0.0.0/8,one.test:8443,10.1.1.1/bad"}
    direct = [("inside.test", 443), ("a.inside.test", 443), ("10.2.3.4", 443), ("one.test", 8443), ("localhost", 443)]
    others = [("notinside.test", 443), ("one.test", 443), (PUBLIC, 443)]

    assert [each for each in direct + others if not outer_proxy(proxies, "https", *each)] == direct
