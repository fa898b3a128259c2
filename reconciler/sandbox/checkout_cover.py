"""Covers the operator's checkout in the sandbox, so that whatever points into it finds the clone's files.

An editable install, `npm link` or `PYTHONPATH` names the checkout by its path. In the sandbox that path is an empty
folder with a link to each of the clone's entries. Links are used, and no second mount of the clone, for two reasons:
each file keeps one real path, which module loaders and coverage tools rely on; and what must stay the operator's, such
as `.git`, is mounted beside the links and leaves no mount point in the clone.
"""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from reconciler.errors import Interrupted

_LINKS_MAX = 2000  # Bubblewrap takes 9,000 arguments, and each link needs three.

UNSIGNED = {
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "commit.gpgsign",
    "GIT_CONFIG_VALUE_0": "false",
    "GIT_CONFIG_KEY_1": "tag.gpgsign",
    "GIT_CONFIG_VALUE_1": "false",
}
"""With the key hidden, a test suite that makes commits would fail on the operator's global settings."""


def checkout_of(repository: Path) -> Path | None:
    """The top of the files that hold this folder. A bare repository has none."""
    real = repository.resolve()
    for folder in (real, *real.parents):
        if os.path.lexists(folder / ".git"):
            return folder if folder not in (Path("/"), Path.home().resolve()) else None
        if (folder / "HEAD").is_file() and (folder / "objects").is_dir():
            break
    return None


def signing_keys(repository: Path) -> list[Path]:
    """What the operator signs commits with. We sign outside the sandbox, so nothing inside needs it."""
    names = r"^(commit\.gpgsign|gpg\.format|user\.signingkey)$"
    argv = ["git", "-c", "safe.bareRepository=all", "-C", str(repository), "config", "-z", "--get-regexp", names]
    try:
        done = subprocess.run(argv, capture_output=True)
    except OSError:
        return []
    if done.returncode < 0:  # The silence of a git that was killed must not decide what a sandbox shows.
        raise Interrupted(f"git config was killed by signal {-done.returncode}")
    said = os.fsdecode(done.stdout)
    settings = {name: value for name, _, value in (entry.partition("\n") for entry in said.split("\0"))}
    if settings.get("commit.gpgsign", "false").lower() in ("false", "no", "off", "0"):
        return []
    if settings.get("gpg.format") != "ssh":
        return [Path(os.environ.get("GNUPGHOME") or Path.home() / ".gnupg")]
    key = repository / os.path.expanduser(settings.get("user.signingkey", "").removesuffix(".pub"))
    agent = os.environ.get("SSH_AUTH_SOCK")
    return [*([key] if os.path.isfile(key) else []), *([Path(agent)] if agent else [])]


def named_within(checkout: Path, clone: Path, texts: Iterable[str], env: Mapping[str, str]) -> set[Path]:
    """What a command or its variables name in the checkout, and the clone lacks: the operator's tools and data.

    A search path counts only where it leads to installed packages. Any other of its entries may be an old build.
    """
    pattern = re.compile(re.escape(f"{checkout}/") + r"[^\s:'\";|&<>()]+")
    texts = [*texts, *(value for name, value in env.items() if not name.endswith("PATH"))]
    named = {Path(os.path.normpath(name)) for text in texts for name in (text, *pattern.findall(text))}
    found = {_installation_of(path) or path for path in named if checkout in path.parents}
    searched = (entry for name, value in env.items() if name.endswith("PATH") for entry in value.split(":"))
    found |= {path for entry in searched if (path := _installation_of(Path(entry))) and checkout in path.parents}
    return {path for path in found if os.path.exists(path) and not os.path.lexists(clone / path.relative_to(checkout))}


def _installation_of(path: Path) -> Path | None:
    """A program in a `bin` folder needs the rest of its virtual environment, or of its `node_modules`."""
    for folder in (path, path.parent):
        in_venv = folder.name == "bin" and os.path.exists(folder.parent / "pyvenv.cfg")
        if in_venv or folder.parts[-2:] == ("node_modules", ".bin"):
            return folder.parent
    return None


def links(checkout: Path, clone: Path, mounted: Iterable[str]) -> dict[str, str]:
    """Each link with its target. A folder that leads to something `mounted` is a real one, with links inside."""
    taken, leading = set(mounted) - {str(checkout)}, set[str]()
    for path in taken:
        while (path := os.path.dirname(path)) not in leading:
            leading.add(path)

    def within(folder: str, source: str) -> Iterator[tuple[str, str]]:
        with contextlib.suppress(OSError):
            # Folders come first, in case there are too many.
            for name in sorted(os.listdir(source), key=lambda name: not os.path.isdir(f"{source}/{name}")):
                if (place := f"{folder}/{name}") in taken:
                    continue
                if place in leading:
                    yield from within(place, f"{source}/{name}")
                else:
                    yield place, f"{source}/{name}"

    return dict(list(within(str(checkout), str(clone)))[:_LINKS_MAX])
