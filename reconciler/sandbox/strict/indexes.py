"""The operator's package indexes: which settings are copied into a strict sandbox, and which logins are left out.

No gateway can hold an index's login. Lock files name its address, so a package manager asks it directly, over TLS.
"""

import contextlib
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from reconciler.files import Unreadable, read_text
from reconciler.sandbox.cli_settings import only, read_settings, section, to_toml
from reconciler.sandbox.environment import home_of

LOGIN_FILES = {
    r"npm|yarn|YN\d{4}": (".npmrc", ".yarnrc.yml"),
    r"Authorization error|poetry": (".config/pypoetry/auth.toml", ".netrc"),
    r"pip|\buv\b|User for|/simple": (".netrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml"),
    r"maven|artifact|gradle": (".m2/settings.xml", ".gradle/gradle.properties"),
}
"""Where a package manager keeps the login for its index, by the words that give that manager away in its output."""

_LOGIN = re.compile(r"_auth|password|npmAuth(?:Token|Ident)|://[^/\s\"]*@", re.IGNORECASE)
_PUBLIC = ("registry.npmjs.org", "registry.yarnpkg.com", "pypi.org", "github.com")
"""A login for one of these is nearly always for publishing."""
_SETTINGS_BYTES_MAX = 1024 * 1024
_NPM_SETTING = re.compile(r"\s*(?:(?:@[\w.-]+:)?registry|strict-ssl|cafile|ignore-scripts)\s*=")
_PIP_SETTINGS = ("index-url", "extra-index-url", "trusted-host", "cert")
_GO_SETTINGS = ("GOPROXY=", "GOSUMDB=", "GOPRIVATE=", "GONOSUMDB=")
_CARGO_SETTINGS = ("replace-with", "registry", "index")
_UV_SETTINGS = ("index-url", "extra-index-url", "native-tls", "allow-insecure-host")
_UV_INDEX_SETTINGS = ("name", "url", "default", "explicit")
_YARN_1_SETTING = re.compile(r'\s*"?(?:@[\w.-]+:)?registry"?\s')
_MAVEN_SETTINGS = {
    "settings": ("mirrors", "profiles", "activeProfiles"),
    "profile": ("id", "activation", "repositories", "pluginRepositories"),
}
"""What is kept of each of these elements. Passwords are in `servers`, `proxies` and a profile's `properties`."""


def files_with_logins(environment: Mapping[str, str], hosts: Iterable[str]) -> list[str]:
    """The files of the home folder that hold a login, and name one of these hosts."""
    private = [re.escape(host) for host in hosts if host not in _PUBLIC]
    names = dict.fromkeys(name for names in LOGIN_FILES.values() for name in names) if private else ()
    texts = {name: _text_of(home_of(environment) / name) for name in names}
    named = re.compile(rf"(?<![\w.-])(?:{'|'.join(private)})(?![\w.-])")
    return [name for name, text in texts.items() if _LOGIN.search(text) and named.search(text)]


def _text_of(path: Path) -> str:
    try:
        return read_text(path, _SETTINGS_BYTES_MAX)
    except (FileNotFoundError, Unreadable):
        return ""


def _without_logins(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s\"]*@", "", text)


def index_settings(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each file for the private home folder, with its text."""
    home = home_of(environment)
    config = Path(environment.get("XDG_CONFIG_HOME") or home / ".config")
    if lines := list(filter(_NPM_SETTING.match, _text_of(home / ".npmrc").splitlines())):
        yield ".npmrc", _without_logins("\n".join(lines) + "\n")

    pip = (Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf"), home / ".pip/pip.conf", config / "pip/pip.conf")
    if texts := [text for file in pip if (text := _text_of(file))]:
        yield ".config/pip/pip.conf", _without_logins(_pip_settings(texts))

    if lines := [line for line in _text_of(config / "go/env").splitlines() if line.startswith(_GO_SETTINGS)]:
        yield ".config/go/env", _without_logins("\n".join(lines) + "\n")

    cargo = read_settings(home / ".cargo/config.toml")
    tables = (
        f"[{kind}.{json.dumps(name)}]\n{to_toml(only(section(cargo, kind, name), *_CARGO_SETTINGS))}"
        for kind in ("source", "registries")
        for name in section(cargo, kind)
    )
    if sources := "".join(tables):
        yield ".cargo/config.toml", _without_logins(sources)

    if lines := [line for line in _text_of(home / ".yarnrc").splitlines() if _YARN_1_SETTING.match(line)]:
        yield ".yarnrc", _without_logins("\n".join(lines) + "\n")

    if text := _yarn_settings(_text_of(home / ".yarnrc.yml")):
        yield ".yarnrc.yml", _without_logins(text)

    if text := _maven_settings(_text_of(home / ".m2/settings.xml")):
        yield ".m2/settings.xml", _without_logins(text)

    if uv := read_settings(config / "uv/uv.toml"):
        indexes = "".join(f"[[index]]\n{to_toml(only(index, *_UV_INDEX_SETTINGS))}" for index in uv.get("index", ()))
        yield ".config/uv/uv.toml", _without_logins(to_toml(only(uv, *_UV_SETTINGS)) + indexes)


def _pip_settings(texts: list[str]) -> str:
    import configparser

    theirs, kept, written = configparser.RawConfigParser(strict=False), configparser.RawConfigParser(), io.StringIO()
    for text in texts:
        with contextlib.suppress(configparser.Error):
            theirs.read_string(text)
    for name in theirs.sections():
        kept[name] = {key: value for key, value in theirs[name].items() if key.replace("_", "-") in _PIP_SETTINGS}
    kept.write(written)
    return written.getvalue()


def _yarn_settings(text: str) -> str:
    """JSON, which is YAML too."""
    if not text:
        return ""
    import yaml

    try:
        theirs = section(yaml.safe_load(text))
    except yaml.YAMLError:
        return ""
    kept: dict[str, Any] = only(theirs, "npmRegistryServer", "unsafeHttpWhitelist")
    if scopes := section(theirs, "npmScopes"):
        kept["npmScopes"] = {str(name): only(section(scopes, name), "npmRegistryServer") for name in scopes}
    return json.dumps(kept, default=str) if kept else ""


def _maven_settings(text: str) -> str:
    if not text:
        return ""
    from xml.etree import ElementTree

    try:
        settings = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError, LookupError):
        return ""
    for element in settings.iter():
        element.tag, element.attrib = element.tag.rpartition("}")[2], {}
    for parent in (settings, *settings.iterfind("profiles/profile")):
        parent[:] = [child for child in parent if child.tag in _MAVEN_SETTINGS.get(parent.tag, ())]
    return ElementTree.tostring(settings, encoding="unicode")
