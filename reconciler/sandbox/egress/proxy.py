"""The allow-list: an HTTP proxy that tunnels and forwards to listed hosts, and says why it refuses any other."""

import socket
from urllib.parse import urlsplit

import h11

from reconciler.config.guards.hosts import (
    FIRST_OPEN_PORT,
    AllowList,
    address_in,
    is_loopback,
    is_public,
    join_host,
    split_host,
)
from reconciler.sandbox.egress import dialing
from reconciler.sandbox.egress.policy import Journal, Policy, Refusal
from reconciler.sandbox.egress.wire import Peer, passed_on, relayed, splice


class _Denied(Exception):
    """The message is the advice."""


def forward_port(connection: socket.socket, port: int) -> None:
    with dialing.connect(dialing.resolve("localhost", port), port) as service:
        splice(connection, service)


class Proxy:
    def __init__(self, policy: Policy, journal: Journal) -> None:
        self._policy, self._journal = policy, journal
        self._allowed = AllowList(policy.hosts, policy.ports)

    def serve(self, connection: socket.socket) -> None:
        client = Peer(connection, h11.SERVER)
        for request in client.requests():
            try:
                host, port = _destination(request)
            except ValueError:
                client.answer(request, 400, "Bad Request", b"This proxy takes CONNECT, or a whole http:// address.\n")
                return
            try:
                (self._tunnel if request.method == b"CONNECT" else self._forward)(client, request, host, port)
            except _Denied as denied:
                refusal = Refusal(join_host(host, port), str(denied))
                if host not in self._policy.unneeded:
                    self._journal.refuse(refusal)
                # Of a refused tunnel, most clients show the status line alone.
                client.answer(request, 403, words := f"The sandbox refused {refusal}", f"{words}\n".encode())
            except (OSError, h11.RemoteProtocolError) as error:
                if client.http.our_state is not h11.SEND_RESPONSE:
                    raise
                client.answer(request, 502, "Bad Gateway", f"{host} could not be reached: {error}\n".encode())

    def _checked(self, host: str, port: int, *, proxied: bool) -> list[str]:
        """The addresses that may be dialled. The name is resolved only here, so it cannot change after the check."""
        if not self._allowed.lists(host, port):
            raise _Denied(f"it is not listed; {self._how_to_admit(host, port)}")
        try:
            addresses = dialing.resolve(host, port)
        except socket.gaierror:
            if proxied:
                return []  # Behind a company's proxy, often only that proxy can resolve outside names.
            raise
        admitted = [address for address in addresses if self._allowed.admits(address, port)]
        # Another proxy chooses the address for itself, so then all must pass.
        if not admitted or (proxied and admitted != addresses):
            address = next(address for address in addresses if address not in admitted)
            raise _Denied(f"it is at {address}, which is not a public address; {self._how_to_admit(address, port)}")
        return admitted

    def _how_to_admit(self, host: str, port: int) -> str:
        if is_loopback(host) and port >= FIRST_OPEN_PORT:
            return f"add {port} to teams.{self._policy.team}.ports"
        address = address_in(host)
        entry = join_host(host, port) if address and not is_public(address) else host
        return f"add {entry} to teams.{self._policy.team}.hosts"

    def _tunnel(self, client: Peer, request: h11.Request, host: str, port: int) -> None:
        outer = dialing.outer_proxy(self._policy.proxies, "https", host, port)
        addresses = self._checked(host, port, proxied=outer is not None)
        for _ in client.body():
            pass
        server, early = dialing.tunnel(outer, host, port) if outer else (dialing.connect(addresses, port), b"")
        with server:
            client.send(h11.Response(status_code=200, reason=b"Connection established", headers=[]))
            client.socket.sendall(early)
            server.sendall(client.http.trailing_data[0])
            splice(client.socket, server)

    def _forward(self, client: Peer, request: h11.Request, host: str, port: int) -> None:
        outer = dialing.outer_proxy(self._policy.proxies, "http", host, port)
        addresses = self._checked(host, port, proxied=outer is not None)
        # The request goes on under the name that was checked, whatever its own Host header says.
        url, authority = urlsplit(request.target), join_host(host, port).removesuffix(":80").encode()
        target = (url.path or b"/") + (b"?" + url.query if url.query else b"")
        headers = [(b"host", authority), *passed_on(request), *(outer.headers if outer else ())]
        with dialing.connect_to(outer) if outer else dialing.connect(addresses, port) as connection:
            server = Peer(connection, h11.CLIENT)
            target = b"http://" + authority + target if outer else target
            server.send(h11.Request(method=request.method, target=target, headers=headers))
            server.send_body(client.body())
            client.send(relayed(server.response()))
            client.send_body(server.body())


def _destination(request: h11.Request) -> tuple[str, int]:
    target = request.target.decode("ascii")
    if request.method == b"CONNECT":
        host, port = split_host(target)
        return host, port or 443
    url = urlsplit(target)
    if url.scheme != "http":
        raise ValueError("a proxy is asked for https by CONNECT")
    host, port = split_host(url.netloc.rpartition("@")[2])
    return host, port or 80
