"""Which hosts and addresses a strict sandbox may reach. Nothing here touches the network.

An entry of `hosts` is a name, `*.name`, `*`, an address or a range of addresses, and any but a range may have a port.
A connection passes two tests. What was asked for must match an entry. Then the address that it resolves to must be
public, or be listed itself: whoever controls a listed name could otherwise point it at the operator's own network.
"""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_Network = ipaddress.IPv4Network | ipaddress.IPv6Network

FIRST_OPEN_PORT = 1024
"""Nothing in a sandbox may listen on a lower one, so those cannot be forwarded."""

_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NAME_CHARACTERS_MAX = 253
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
# Older Pythons take these for public: protocol assignments, and translation within a site.
_NOT_PUBLIC = (ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("64:ff9b:1::/48"))


def address_in(host: str) -> Address | None:
    """An IPv4 address that is written as an IPv6 one is given as what it is."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return (isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped) or address


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour
        if translated:
            return is_public(translated)
        if address.is_site_local:
            return False
    special = address.is_multicast or address.is_reserved or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not special


def is_loopback(host: str) -> bool:
    address = address_in(host)
    return address.is_loopback if address else host == "localhost"


def split_host(text: str) -> tuple[str, int | None]:
    """`host` or `host:port`, in the one spelling that is compared, resolved and shown. Raises ValueError."""
    host, port = text.lower(), None
    if found := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", host):
        host, port = found[1], int(found[2])
        if not 0 < port < 65536:
            raise ValueError("a port is a number from 1 to 65535")
    host = host.removeprefix("[").removesuffix("]").removesuffix(".")
    if "%" not in host and (address := address_in(host)):
        return str(address), port
    host = host if host.isascii() else host.encode("idna").decode()
    if len(host) > _NAME_CHARACTERS_MAX or not _NAME.fullmatch(host):
        raise ValueError("it is not a host's name or address")
    return host, port


def join_host(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Entry(NamedTuple):
    pattern: "str | _Network"
    port: int | None

    def matches(self, host: str, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if not isinstance(self.pattern, str):
            return (address := address_in(host)) is not None and address in self.pattern
        return host.endswith(self.pattern[1:]) if self.pattern.startswith("*") else host == self.pattern


def parse_entry(text: str) -> _Entry:
    """Raises ValueError, with advice."""
    text = text.strip()
    if found := re.match(r"\w+://(?:[^/]*@)?([^/?#]*)", text):
        raise ValueError(f"write the host alone, as in {found[1] or 'example.org'}")
    if re.fullmatch(r"[0-9a-fA-F.:]+/[0-9]+", text):
        return _Entry(ipaddress.ip_network(text, strict=False), None)
    if text == "*" or text.startswith("*:"):
        return _Entry("*", split_host(f"any{text[1:]}")[1])
    if "*" in (rest := text.removeprefix("*.")) or rest.startswith("."):
        raise ValueError("write *.example.org for every name below example.org; a * can stand nowhere else")
    host, port = split_host(rest)
    if not address_in(host):
        return _Entry(host if rest == text else f"*.{host}", port)
    if rest != text:
        raise ValueError("write a range of addresses as in 10.0.0.0/8")
    return _Entry(ipaddress.ip_network(host), port)


def loopback_ports(hosts: Iterable[str]) -> list[int]:
    """The ports of entries such as `localhost:5432`, which is another way to list a port."""
    named = (split_host(host) for host in hosts if "*" not in host and "/" not in host)
    return [port for host, port in named if port and port >= FIRST_OPEN_PORT and is_loopback(host)]


class AllowList:
    def __init__(self, hosts: Iterable[str], ports: Iterable[int] = ()) -> None:
        self._entries = [parse_entry(host) for host in hosts]
        self._ports = set(ports)

    def lists(self, host: str, port: int) -> bool:
        """Ask this before resolving a name, since a look-up is itself a way to send data out."""
        return (is_loopback(host) and port in self._ports) or any(entry.matches(host, port) for entry in self._entries)

    def admits(self, resolved: str, port: int) -> bool:
        """Whether a listed name may be reached at this address."""
        address = address_in(resolved)
        if address is None:
            return False
        if is_public(address) or (address.is_loopback and port in self._ports):
            return True
        return any(not isinstance(entry.pattern, str) and entry.matches(resolved, port) for entry in self._entries)
