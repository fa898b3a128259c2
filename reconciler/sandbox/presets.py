"""What each mode lists for a task. `required` and `auto` list the whole machine, and `strict` only its programs."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from reconciler.config.catalog import SETTINGS_FILE
from reconciler.config.repositories import every_repository
from reconciler.config.values import replace
from reconciler.sandbox import checkout_cover, git_folders
from reconciler.sandbox.model import SandboxSpec
from reconciler.store.context import Context, key_files

_LOGIN = re.compile(r"https?://[^/]*@")


class Listing(Struct, frozen=True, kw_only=True):
    """What a sandbox shows. What is writable is made; other missing paths are left out."""

    system: tuple[Path, ...] = (Path("/"),)
    """What is read-only for every task."""
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    programs: tuple[Path, ...] = ()
    """Read-only, unless something else shows them already."""
    commands: tuple[Sequence[str], ...] = ()
    """What else is run in the sandbox. What these need is shown, as for the command that starts it."""
    hidden: tuple[Path, ...] = ()
    """Left out of the folders that are shown."""
    own: tuple[tuple[Path, Path], ...] = ()
    """A writable folder or file, and the path at which it is seen."""
    checkout: Path | None = None
    """The operator's. The workdir's files are seen in its place; see `checkout_cover.py`."""
    writes_workdir: bool = True
    private_caches: bool = False
    """The workdir gets its own; see `caches.py`."""
    variables: Mapping[str, str] = {}
    """Set in the sandbox, unless the command is given one of them."""

    @property
    def is_whole_machine(self) -> bool:
        return Path("/") in self.system

    def opened(self, *, writable: Iterable[Path], readable: Iterable[Path]) -> "Listing":
        return replace(self, writable=(*self.writable, *writable), readable=(*self.readable, *readable))


def covered_checkout(context: Context, whose: SandboxSpec) -> Path | None:
    """The operator's, unless there is no clone to show in its place, or they have opened it by name."""
    checkout = checkout_cover.checkout_of(context.layout.resolve(whose.repository)) if whose.repository else None
    opened = [context.layout.resolve(path).resolve() for path in whose.settings.writable]
    return None if checkout in opened else checkout


def _other_repositories(context: Context, whose: SandboxSpec) -> list[Path]:
    """Those that a task with a clone has no business in. One that holds the workspace or its own cannot be left out."""
    if not (whose.repository and context.settings.repositories):
        return []
    layout, team = context.layout, whose.settings
    needed = [layout.resolve(path).resolve() for path in (".", whose.repository, *team.readable, *team.writable)]
    others = {checkout_cover.checkout_of(path) or path.resolve() for path in layout.repositories}
    return sorted(other for other in others if not any(path.is_relative_to(other) for path in needed))


def listing_for(context: Context, whose: SandboxSpec, *, strict: bool) -> Listing:
    """What holds for the agent and the checks of a task's latest attempt."""
    layout, team, checkout = context.layout, whose.settings, covered_checkout(context, whose)
    repository = layout.resolve(whose.repository) if whose.repository else layout.root
    writable, readable = (
        tuple(map(layout.resolve, paths)) for paths in (team.writable, team.readable if strict else ())
    )
    # A team that may read several repositories still sees its clone in place of the one that it works on.
    readable = tuple(path for path in readable if path.resolve() != checkout)
    ours = [path for path in (layout.root, repository) if not (checkout and path.resolve().is_relative_to(checkout))]
    ours += [layout.events, layout.gates, layout.locks, layout.incoming, layout.reports, layout.capabilities]
    ours = [path for path in ours if not path.is_relative_to(layout.state)]
    if strict:  # Within a writable folder they are still named, so that they stay read-only.
        ours = [path for path in ours if any(map(path.is_relative_to, writable))]

    git = {folder for path in (layout.root, *layout.repositories, repository) for folder in git_folders.holding(path)}
    borrowed = list(layout.mirrors.glob("*/objects"))
    if whose.repository:
        borrowed += git_folders.object_folders(repository)
    if not (strict and whose.repository):
        borrowed += git_folders.history_of(repository)
    opened = [layout.resolve(path).resolve() for path in team.readable]
    for other in (path.resolve() for path in layout.repositories if path != repository):
        borrowed += git_folders.history_of(other) if any(map(other.is_relative_to, opened)) else ()
    git -= {path.resolve() for path in (*writable, *readable)}

    # The remote may be given as an address, and then that may hold a login too.
    has_login = any(_LOGIN.search(each.repository.remote or "") for each in every_repository(context.settings).values())
    secrets = [*key_files(context), *([layout.root / SETTINGS_FILE] if has_login else [])]
    signing_keys = checkout_cover.signing_keys(repository)
    listing = Listing(
        writable=writable,
        readable=(*ours, *borrowed, *readable),
        hidden=(
            layout.state,
            layout.clones,
            layout.mirrors,
            *git,
            *_other_repositories(context, whose),
            *secrets,
            *signing_keys,
        ),
        checkout=checkout,
        private_caches=whose.repository is not None,
        variables=checkout_cover.UNSIGNED if signing_keys else {},
    )
    if not strict:
        return listing
    from reconciler.sandbox.strict.system import system_paths

    return replace(listing, system=system_paths())


def daemon_sockets() -> list[Path]:
    """Whoever can reach these can have a program started outside the sandbox."""
    names = (f"user/{os.getuid()}", "dbus", "systemd/private", "docker.sock", "podman", "containerd")
    return [Path("/run", name) for name in names]
