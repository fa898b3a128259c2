"""Accepts the sandbox's connections, and gives each a thread."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial

import h11

from reconciler.sandbox.egress.gateway import Gateway
from reconciler.sandbox.egress.policy import Journal, Policy
from reconciler.sandbox.egress.proxy import Proxy, forward_port

_Handler = Callable[[socket.socket], None]

_CONNECTIONS_MAX = 256
"""The limit of each listening socket. More connections wait their turn."""


def serve(policy: Policy, journal: Journal, listeners: Iterable[socket.socket]) -> None:
    """Returns once every socket is being served."""
    gateways = {route.port: Gateway(route, policy, journal) for route in policy.routes}
    handlers: dict[int, _Handler] = {port: partial(forward_port, port=port) for port in policy.ports}
    handlers |= {port: gateway.serve for port, gateway in gateways.items()}
    handlers[policy.proxy_port] = Proxy(policy, journal).serve
    for listener in listeners:
        threading.Thread(target=_accept, args=(listener, handlers[listener.getsockname()[1]]), daemon=True).start()
    for gateway in gateways.values():
        with contextlib.suppress(OSError):  # The first request meets the same error, and tells the agent.
            gateway.get_ready()


def _accept(listener: socket.socket, handler: _Handler) -> None:
    room = threading.Semaphore(_CONNECTIONS_MAX)

    def handle(connection: socket.socket) -> None:
        try:
            # Either end may hang up or talk nonsense at any time, and that ends this connection alone.
            with connection, contextlib.suppress(OSError, h11.ProtocolError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                handler(connection)
        finally:
            room.release()

    while room.acquire() and listener.fileno() >= 0:
        try:
            threading.Thread(target=handle, args=(listener.accept()[0],), daemon=True).start()
        except (OSError, RuntimeError):
            room.release()
            time.sleep(0.1)  # It is out of descriptors or threads, until some connection ends.
