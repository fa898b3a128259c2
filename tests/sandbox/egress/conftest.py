"""These tests use no network. Every connection is a pair of sockets, and the test plays both far ends."""

import contextlib
import http.client
import queue
import socket
import threading

import h11
import pytest

from reconciler.sandbox.egress import dialing
from reconciler.sandbox.egress.wire import Peer


class Wires:
    def __init__(self):
        self.addresses, self.looked_up, self.dialled = {}, [], []
        self._far_ends, self.sockets = queue.Queue(), []

    def _pair(self):
        self.sockets += (pair := socket.socketpair())
        pair[1].settimeout(20)
        return pair

    def resolve(self, host, port):
        self.looked_up.append(host)
        if host not in self.addresses:
            raise socket.gaierror("no such name")
        return self.addresses[host]

    def connect(self, addresses, port):
        self.dialled.append((list(addresses), port))
        near, far = self._pair()
        self._far_ends.put(far)
        return near

    def ask(self, service, request):
        """Gives the agent's socket."""
        theirs, ours = self._pair()

        def serve():
            with theirs, contextlib.suppress(OSError, h11.ProtocolError):
                service.serve(theirs)

        self.serving = threading.Thread(target=serve, daemon=True)
        self.serving.start()
        ours.sendall(request)
        return ours

    def accept(self):
        return self._far_ends.get(timeout=20)

    def receive(self):
        """The server's socket, and the target, headers and body of the request that it has got."""
        server = Peer(self.accept(), h11.SERVER)
        request = server.receive()
        return server.socket, request.target, list(request.headers), b"".join(server.body())

    def answer_on(self, agent, method="POST"):
        response = http.client.HTTPResponse(agent, method=method)
        response.begin()
        return response


@pytest.fixture
def wires(monkeypatch):
    made = Wires()
    monkeypatch.setattr(dialing, "resolve", made.resolve)
    monkeypatch.setattr(dialing, "connect", made.connect)
    yield made
    for each in made.sockets:
        each.close()
