"""What the runner is told, and what it writes in its journal."""

import os
import threading

import msgspec
from msgspec import Struct

_REFUSALS_MAX = 50


class SavedLogin(Struct, frozen=True, kw_only=True):
    """A CLI's subscription login, which stays outside."""

    cli: str
    file: str
    renewal: tuple[str, ...] = ()
    """A command that makes the vendor's CLI renew it. It is empty where no such program can be trusted."""
    variables: dict[str, str] = {}
    """All that the command gets."""


class Route(Struct, frozen=True, kw_only=True):
    """One gateway."""

    port: int
    """Within the sandbox."""
    upstream: str
    headers: dict[str, str] = {}
    """Put into every request. They hold the key."""
    login: SavedLogin | None = None
    """In place of a key."""
    provider_headers: dict[str, str] = {}
    query: dict[str, str] = {}
    """These two are put into every request too, as the CLI's own settings ask."""
    version: str = ""
    """Put before a path that names none."""


class Policy(Struct, frozen=True, kw_only=True):
    proxy_port: int
    team: str = ""
    hosts: tuple[str, ...] = ()
    unneeded: tuple[str, ...] = ()
    """Hosts that the agent's CLI tries, and does well without. Refusing one is not worth a person's attention."""
    ports: tuple[int, ...] = ()
    routes: tuple[Route, ...] = ()
    proxies: dict[str, str] = {}
    """The operator's own, under `http`, `https` and `no`."""
    ca_files: tuple[str, ...] = ()
    """Trusted besides the system's."""
    allowance: int | None = None
    """The gateways refuse requests once they have counted this many tokens."""
    journal: str | None = None


class Refusal(Struct, frozen=True, tag="refusal"):
    host: str
    """With its port."""
    advice: str
    """Why, and which setting would admit it."""

    def __str__(self) -> str:
        return f"{self.host}: {self.advice}"


class Tokens(Struct, frozen=True, tag="tokens", omit_defaults=True):
    """Counted since the entry before."""

    fresh: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    estimated: int = 0
    """A guess, for a reply that did not say what it had used."""

    @property
    def charged(self) -> int:
        """What a budget counts."""
        return self.fresh + self.cache_write + self.output + self.estimated


class Spent(Struct, frozen=True, tag="spent"):
    """A request was refused, because the allowance was used up."""


Entry = Refusal | Tokens | Spent


class Journal:
    """Appends one line of JSON for each entry. All the runner's threads share it."""

    def __init__(self, path: str | None) -> None:
        self._file = os.open(path or os.devnull, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        self._lock = threading.Lock()
        self.is_kept = path is not None
        self.refusals: list[Refusal] = []
        self.charged = 0
        self._spent = False

    def refuse(self, refusal: Refusal) -> None:
        with self._lock:
            if refusal not in self.refusals and len(self.refusals) < _REFUSALS_MAX:
                self.refusals.append(refusal)
                self._write(refusal)

    def count(self, tokens: Tokens) -> None:
        with self._lock:
            self.charged += tokens.charged
            self._write(tokens)

    def note_spent(self) -> None:
        with self._lock:
            if not self._spent:
                self._spent = True
                self._write(Spent())

    def _write(self, entry: Entry) -> None:
        os.write(self._file, msgspec.json.encode(entry) + b"\n")
