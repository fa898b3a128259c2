"""Finds the hosts from which a project's packages come, which a strict sandbox must list."""

import contextlib
import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from reconciler.config.guards.hosts import FIRST_OPEN_PORT, address_in, is_public, join_host, split_host
from reconciler.files import Unreadable, read_text
from reconciler.sandbox.cli_settings import read_settings, section
from reconciler.sandbox.egress import dialing

_URL = re.compile(r"https?://[^\s'\",|\\]+")
_LOCKED = re.compile(r"""(?:"resolved":|resolved|url =|tarball:) "?(https?://[^/"\s]+)""")
_NAMED_INDEX = re.compile(rf"(?:-i|-f|index|url|links|registry)[ =]({_URL.pattern})", re.IGNORECASE)
_LOCK_BYTES_MAX = 64 * 1024 * 1024
_LOOK_UP_FOR_S = 3
_PYPI, _NPM = "https://pypi.org", "https://registry.npmjs.org"
_COMPANIONS = {
    "pypi.org": "https://files.pythonhosted.org",
    "index.crates.io": "https://static.crates.io",
    "proxy.golang.org": "https://sum.golang.org",
}
"""The files, or their checksums, are on a second host."""
_USES = {
    "pip": r"(?<!uv )pip[\d.]* +(?:-\S+ +)*install|(?:poetry|pdm|pipenv|tox|nox|hatch)\b",
    "uv": r"uvx?\b",
    "npm": r"(?:npm|npx|bun)\b",
    "pnpm": r"pnpm\b",
    "yarn": r"yarn\b",
    "cargo": r"cargo\b",
    "go": r"go +(?:mod|get|install|build|test|generate)\b",
}
"""How a command shows that it takes packages as each kind of project does."""


class Reach(NamedTuple):
    hosts: list[str]
    ports: list[int]

    @property
    def settings(self) -> list[str]:
        """The lines that give it to a team in reconciler.yaml."""
        hosts = (host if re.fullmatch(r"[a-z][\w-]*\.[\w.-]+", host) else json.dumps(host) for host in self.hosts)
        listed = {"hosts": ", ".join(hosts), "ports": ", ".join(map(str, self.ports))}
        return [f"{key}: [{entries}]" for key, entries in listed.items() if entries]


def _said(folder: Path, env: Mapping[str, str], *argv: str) -> str:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(argv, cwd=folder, env=env, input=b"", capture_output=True, timeout=20)
        return os.fsdecode(done.stdout)
    return ""


def _locked(folder: Path, *names: str) -> Iterator[str]:
    """An install from a lock file goes where the file says."""
    for name in names:
        with contextlib.suppress(FileNotFoundError, Unreadable):
            yield from _LOCKED.findall(read_text(folder / name, _LOCK_BYTES_MAX))


def _pip(folder: Path, env: Mapping[str, str]) -> list[str]:
    said = _said(folder, env, "python3", "-I", "-m", "pip", "config", "list") or _said(
        folder, env, "pip", "config", "list"
    )
    lines = [line for line in said.splitlines() if "index-url=" in line]
    lines += [f".index-url={url}" for url in [env.get("PIP_INDEX_URL")] if url]
    with contextlib.suppress(FileNotFoundError, Unreadable):
        wanted = read_text(folder / "requirements.txt", _LOCK_BYTES_MAX).splitlines()
        lines += [line for line in wanted if line.startswith(("-i", "--index-url", "--extra-index-url"))]
    return [*([] if any(".index-url=" in line for line in lines) else [_PYPI]), *_URL.findall("\n".join(lines))]


def _uv(folder: Path, env: Mapping[str, str]) -> list[str]:
    """The package indexes of uv, which has no command that reports its settings."""
    config = Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    tables = [read_settings(each / "uv.toml") for each in (folder, config / "uv", Path("/etc/uv"))]
    tables.append(section(read_settings(folder / "pyproject.toml"), "tool", "uv"))
    default: list[Any] = [env.get(name) for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")]
    others: list[Any] = [env.get(name) for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL")]
    for table in tables:
        default += [
            table.get("index-url"),
            *(each for each in table.get("index", ()) if "'default': True" in str(each)),
        ]
        others += [table.get("extra-index-url"), table.get("index")]
    return [*(_URL.findall(str(default)) or [_PYPI]), *_URL.findall(str(others)), *_locked(folder, "uv.lock")]


def _node(folder: Path, env: Mapping[str, str], manager: str) -> list[str]:
    registry = _URL.findall(_said(folder, env, manager, "config", "get", "registry"))
    registry = registry or _URL.findall(_said(folder, env, manager, "config", "get", "npmRegistryServer")) or [_NPM]
    scoped = [line for line in _said(folder, env, "npm", "config", "list").splitlines() if line.startswith("@")]
    # npm asks the configured registry for what a lock file has at the public one.
    locked = [url for url in _locked(folder, "package-lock.json", "pnpm-lock.yaml") if url != _NPM]
    return [*registry, *_URL.findall("\n".join(scoped)), *locked, *_locked(folder, "yarn.lock")]


def _cargo(folder: Path, env: Mapping[str, str]) -> list[str]:
    homes = (folder / ".cargo", Path(env.get("CARGO_HOME") or Path.home() / ".cargo"))
    tables = [read_settings(home / "config.toml") for home in homes]
    replacements = _URL.findall(str([section(table, "source") for table in tables]))
    others = _URL.findall(str([section(table, "registries") for table in tables]))
    return [*(replacements or ["https://index.crates.io"]), *others]


def _urls(folder: Path, env: Mapping[str, str], kind: str) -> list[str]:
    if kind in ("npm", "pnpm", "yarn"):
        return _node(folder, env, kind)
    if kind == "go":
        return _URL.findall(_said(folder, env, "go", "env", "GOPROXY")) or ["https://proxy.golang.org"]
    finder = {"pip": _pip, "uv": _uv, "cargo": _cargo}.get(kind)
    return finder(folder, env) if finder else []


def _addresses(places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], list[str]]:
    """Of those that are found in time. A machine with no network must not keep `init` waiting."""
    found: dict[tuple[str, int], list[str]] = {}

    def look_up(place: tuple[str, int]) -> None:
        with contextlib.suppress(OSError):
            found[place] = dialing.resolve(*place)

    threads = [threading.Thread(target=look_up, args=(place,), daemon=True) for place in places]
    until = time.monotonic() + _LOOK_UP_FOR_S
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, until - time.monotonic()))
    return dict(found)


def package_hosts(
    folder: Path, kinds: Iterable[str], commands: Iterable[Sequence[str]] = (), env: Mapping[str, str] = os.environ
) -> Reach:
    """Finds those of these kinds of project, and of the package managers and addresses that `commands` name.

    A company's index is often at a private address, which the sandbox refuses unless that is listed too.
    """
    lines = list(map(" ".join, commands))
    used = [(kind, line) for line in lines for kind, use in _USES.items() if re.search(rf"(?<![\w.-])(?:{use})", line)]
    urls = [url for kind in dict.fromkeys([*kinds, *dict(used)]) for url in _urls(folder, env, kind)]
    urls += [url for _, line in used for url in _NAMED_INDEX.findall(line)]
    places: dict[tuple[str, int], None] = {}
    for url in urls:
        with contextlib.suppress(ValueError):
            host, port = split_host(urlsplit(url).netloc.rpartition("@")[2])
            places[host, port or (443 if url.startswith("https") else 80)] = None
            urls += [_COMPANIONS[host]] if host in _COMPANIONS else []
    addresses, hosts, ports = _addresses(places), list[str](), list[int]()
    for host, port in places:
        if host in ("localhost", "127.0.0.1", "::1") and port >= FIRST_OPEN_PORT:
            ports.append(port)
            continue
        found = filter(None, map(address_in, addresses.get((host, port), ())))
        private = [each for each in found if not (is_public(each) or each.is_link_local)]
        hosts += [*([] if address_in(host) in private else [host]), *(join_host(str(each), port) for each in private)]
    return Reach(list(dict.fromkeys(hosts)), list(dict.fromkeys(ports)))
