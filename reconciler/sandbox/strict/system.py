"""What a strict sandbox shows of the machine itself, and the operator's places that it must not show by accident."""

import contextlib
import fnmatch
import os
import pwd
import re
from collections.abc import Mapping
from pathlib import Path

from reconciler.sandbox.environment import home_of
from reconciler.sandbox.strict.preconditions import real_home
from reconciler.sandbox.strict.vendors import VENDORS, cli_folder

PROGRAM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store")
_OTHERS = (
    *("/sys", "/var/cache/fontconfig", "/var/lib/gems", "/var/lib/texmf", "/var/lib/ghc"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ssl/ca-bundle.pem"),
    *("/etc/pki/ca-trust", "/etc/pki/java", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf"),
    "/var/lib/ca-certificates",
)
_IN_ETC = (
    *("alternatives", "ld.so.*", "ld-musl-*", "passwd", "group", "nsswitch.conf", "hosts", "hostname", "localtime"),
    *("timezone", "*-release", "debian_version", "services", "protocols", "mime.types", "magic", "shells", "terminfo"),
    *("locale.*", "fonts", "ca-certificates", "crypto-policies", "xml", "sgml", "papersize", "ImageMagick-*", "texmf"),
    *("java*", "jvm*", "maven", "groovy", "python*", "perl", "php*", "R", "mono", "dotnet", "clang*", "ghostscript"),
    *("chromium*", "firefox*", "postgresql-common", "claude-code", "codex", "gemini-cli"),
)
"""What programs need of /etc in order to run. The rest of it holds services' settings, and often their passwords."""
_IS_SHOWN_IN_ETC = re.compile("|".join(map(fnmatch.translate, _IN_ETC))).match

HOME_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")
"""They move parts of the home folder elsewhere. Those parts are hidden too, and the sandbox has the usual places."""


def system_paths() -> tuple[Path, ...]:
    in_etc = (f"/etc/{name}" for name in os.listdir("/etc") if _IS_SHOWN_IN_ETC(name))
    return tuple(map(Path, filter(os.path.exists, (*PROGRAM_FOLDERS, *_OTHERS, *in_etc))))


def private_places(environment: Mapping[str, str]) -> list[Path]:
    """What stays hidden, besides the home folder, even where a folder above it is shown."""
    # Services listen in /run, and one of them would look up any name for the agent.
    places = [Path("/run"), Path("/usr/src"), Path("/usr/local/src")]
    places += [home_of(environment) / f".{name}" for name in VENDORS]  # Those may be links.
    if not environment.keys().isdisjoint(HOME_VARIABLES[2:]):
        places += [cli_folder(name, environment) for name in VENDORS]
    places += [Path(environment[name]) for name in HOME_VARIABLES[:2] if environment.get(name)]
    with contextlib.suppress(KeyError):
        places.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
    home = real_home(environment)
    found = (place.resolve() for place in places if os.path.isdir(place))
    # A service account's home may be / or /bin.
    return [
        place for place in found if not (place.is_relative_to(home) or os.path.exists(place / "sh") or not place.name)
    ]
