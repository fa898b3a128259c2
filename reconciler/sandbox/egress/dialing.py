"""Connections from the real network, direct or through the operator's own proxy."""

import base64
import contextlib
import ipaddress
import socket
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import h11

from reconciler.config.guards.hosts import address_in, is_loopback, join_host
from reconciler.sandbox.egress.wire import Headers, Peer

_CONNECT_TIMEOUT_S = 15


class OuterProxy(NamedTuple):
    host: str
    port: int
    headers: Headers
    """Its credentials, which never enter the sandbox."""


def outer_proxy(proxies: Mapping[str, str], scheme: str, host: str, port: int) -> OuterProxy | None:
    url = proxies.get(scheme)
    if not url or is_loopback(host) or _bypasses(proxies, host, port):
        return None
    parts = urlsplit(url if "://" in url else f"http://{url}")
    login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()
    headers = [(b"proxy-authorization", b"Basic " + base64.b64encode(login))] if parts.username else []
    return OuterProxy(parts.hostname or "", parts.port or 80, headers)


def _bypasses(proxies: Mapping[str, str], host: str, port: int) -> bool:
    """NO_PROXY as curl reads it: a name stands for those below it too, and a range for its addresses."""
    address = address_in(host)
    for entry in proxies.get("no", "").lower().replace(",", " ").split():
        name = entry.lstrip("*.")
        if entry == "*" or any(f".{each}".endswith(f".{name}") for each in (host, join_host(host, port))):
            return True
        with contextlib.suppress(ValueError):
            if address and address in ipaddress.ip_network(entry, strict=False):
                return True
    return False


def resolve(host: str, port: int) -> list[str]:
    if host == "localhost":
        return ["127.0.0.1", "::1"]
    return list(dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)))


def connect(addresses: Iterable[str], port: int) -> socket.socket:
    """To the first that answers. Only connecting has a time limit, since a model may think for minutes."""
    errors: list[OSError] = []
    for address in addresses:
        try:
            connection = socket.create_connection((address, port), _CONNECT_TIMEOUT_S)
        except OSError as error:
            errors.append(error)
            continue
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection
    raise errors[0] if errors else OSError("it has no address")


def connect_to(proxy: OuterProxy) -> socket.socket:
    return connect(resolve(proxy.host, proxy.port), proxy.port)


def tunnel(proxy: OuterProxy, host: str, port: int) -> tuple[socket.socket, bytes]:
    """Also gives what the far end has sent already."""
    peer, target = Peer(connect_to(proxy), h11.CLIENT), join_host(host, port).encode()
    try:
        peer.send(h11.Request(method=b"CONNECT", target=target, headers=[(b"host", target), *proxy.headers]))
        peer.send(h11.EndOfMessage())
        if not 200 <= (status := peer.response().status_code) < 300:
            raise ConnectionError(f"the proxy at {proxy.host} answered {status}")
    except BaseException:
        peer.socket.close()
        raise
    return peer.socket, peer.http.trailing_data[0]
