"""Finds the hosts from which a project's packages come, which a strict sandbox must list."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit
from xml.etree import ElementTree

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
    "pypi.org": ("files.pythonhosted.org",),
    "index.crates.io": ("static.crates.io",),
    "proxy.golang.org": ("sum.golang.org", "storage.googleapis.com"),
    "rubygems.org": ("index.rubygems.org",),
    "plugins.gradle.org": ("plugins-artifacts.gradle.org",),
    "services.gradle.org": ("github.com", "release-assets.githubusercontent.com"),
}
"""The files, or their checksums, are on further hosts."""
_MAVEN_CENTRAL = "https://repo.maven.apache.org"
_GRADLE_REPOSITORIES = {
    r"mavenCentral\(": _MAVEN_CENTRAL,
    r"google\(": "https://dl.google.com",
    r"gradlePluginPortal\(|\b(id|kotlin|alias)\b.*\b(version|libs\.plugins)\b|kotlin-dsl": "https://plugins.gradle.org",
}
"""How a build script shows that it uses each of the repositories that Gradle knows by name."""
_GRADLE_URL = re.compile(r"""\bmaven\s*(?:\(|\{[^{}]*?\b(?:url|setUrl)\b)[^"'{}]*["'](https?://[^"'$]+)""")
_USES = {
    "pip": r"(?<!uv )pip[\d.]* +(?:-\S+ +)*install|(?:pdm|pipenv|tox|nox|hatch)\b",
    "poetry": r"poetry\b",
    "uv": r"uvx?\b",
    "npm": r"(?:npm|npx|bun)\b",
    "pnpm": r"pnpm\b",
    "yarn": r"yarn\b",
    "cargo": r"cargo\b",
    "go": r"go +(?:mod|get|install|build|test|generate)\b",
    "maven": r"mvnw?\b",
    "gradle": r"gradlew?\b",
    "bundler": r"bundler? +install\b",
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


def _text(file: Path) -> str:
    with contextlib.suppress(OSError, Unreadable):
        return read_text(file, _LOCK_BYTES_MAX)
    return ""


def _poetry(folder: Path, env: Mapping[str, str]) -> list[str]:
    """Poetry reads none of pip's settings, and leaves PyPI out once the project names a primary source."""
    listed: Any = section(read_settings(folder / "pyproject.toml"), "tool", "poetry").get("source")
    sources = [section(each) for each in cast(list[Any], listed)] if isinstance(listed, list) else []
    has_primary = any(source.get("priority", "primary") in ("primary", "default") for source in sources)
    return [*([] if has_primary else [_PYPI]), *(str(source.get("url", _PYPI)) for source in sources)]


def _xml(file: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(_text(file))
    except (ElementTree.ParseError, ValueError, LookupError):
        return ElementTree.Element("unreadable")


def _distribution(properties: Path) -> list[str]:
    """From where a wrapper script downloads its build tool."""
    return re.findall(r"^distributionUrl\s*=\s*(https?://\S+)", _text(properties).replace("\\:", ":"), re.MULTILINE)


def _maven(folder: Path, env: Mapping[str, str]) -> list[str]:
    settings, pom = _xml(Path.home() / ".m2/settings.xml"), _xml(folder / "pom.xml")
    # A bare `repository` is also where a project publishes to, which no check needs.
    places = ("repositories/{*}repository", "pluginRepositories/{*}pluginRepository", "mirrors/{*}mirror")
    named = (url.text for file in (settings, pom) for at in places for url in file.iterfind(f".//{{*}}{at}/{{*}}url"))
    mirrored = {name for of in settings.iterfind(".//{*}mirrorOf") for name in (of.text or "").strip().split(",")}
    central = [] if mirrored & {"*", "external:*", "central"} else [_MAVEN_CENTRAL]
    wrapper = [] if shutil.which("mvn") else _distribution(folder / ".mvn/wrapper/maven-wrapper.properties")
    return [*central, *_URL.findall(" ".join(filter(None, named))), *wrapper]


def _gradle(folder: Path, env: Mapping[str, str]) -> list[str]:
    files = (
        file for pattern in ("*.gradle", "*.gradle.kts") for at in ("", "*/") for file in folder.glob(at + pattern)
    )
    scripts = "\n".join(map(_text, sorted(files)))
    known = [url for use, url in _GRADLE_REPOSITORIES.items() if re.search(use, scripts)]
    # The plugin portal sends Gradle on to Maven Central for whatever is not a plugin.
    known += [_MAVEN_CENTRAL] if "https://plugins.gradle.org" in known else []
    return [*known, *_GRADLE_URL.findall(scripts), *_distribution(folder / "gradle/wrapper/gradle-wrapper.properties")]


def _bundler(folder: Path, env: Mapping[str, str]) -> list[str]:
    named = re.findall(r"""^[^#\n]*\bsource\b[ (:]*["'](https?://[^"'#]+)""", _text(folder / "Gemfile"), re.MULTILINE)
    return [*named, *re.findall(r"^ +remote: (https?://\S+)", _text(folder / "Gemfile.lock"), re.MULTILINE)]


def _urls(folder: Path, env: Mapping[str, str], kind: str) -> list[str]:
    if kind in ("npm", "pnpm", "yarn"):
        return _node(folder, env, kind)
    if kind == "go":
        return _URL.findall(_said(folder, env, "go", "env", "GOPROXY")) or ["https://proxy.golang.org"]
    finders = {"pip": _pip, "uv": _uv, "poetry": _poetry, "cargo": _cargo}
    finder = (finders | {"maven": _maven, "gradle": _gradle, "bundler": _bundler}).get(kind)
    return finder(folder, env) if finder else []


def _addresses(places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], list[str]]:
    """The addresses that are found in time. A machine with no network must not keep `init` waiting."""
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
            urls += [f"https://{companion}" for companion in _COMPANIONS.get(host, ())]
    addresses, hosts, ports = _addresses(places), list[str](), list[int]()
    for host, port in places:
        if host in ("localhost", "127.0.0.1", "::1") and port >= FIRST_OPEN_PORT:
            ports.append(port)
            continue
        found = filter(None, map(address_in, addresses.get((host, port), ())))
        private = [each for each in found if not (is_public(each) or each.is_link_local)]
        hosts += [*([] if address_in(host) in private else [host]), *(join_host(str(each), port) for each in private)]
    return Reach(list(dict.fromkeys(hosts)), list(dict.fromkeys(ports)))
