"""The operator's clean and smudge filters, such as Git LFS and git-crypt, for files that are not in their checkout.

A filter's command comes from the operator's settings alone. It runs in the operator's checkout, wherever the file is:
that is where it finds its keys and its store, and a script that it names there cannot be an agent's version.
Every filter is made `required`, since git would otherwise store the plain file when one fails.
"""

import os
import shlex
from collections.abc import Iterable
from dataclasses import replace

from reconciler.git.command import Git, nul_separated
from reconciler.git.repository import Repository

LFS = "lfs"
_COMMANDS = ("clean", "smudge", "process")
_OUR_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")
_OUR_SETTINGS = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM")

Drivers = dict[str, dict[str, str]]


def drivers_of(repository: Repository) -> Drivers:
    """The commands of each filter that the operator has set up."""
    drivers: Drivers = {}
    for key, command in repository.config.items():
        name, _, kind = key.removeprefix("filter.").rpartition(".")
        if key.startswith("filter.") and kind in _COMMANDS and command:
            drivers.setdefault(name, {})[kind] = command
    return drivers


def clone_settings(repository: Repository) -> list[tuple[str, str]]:
    """The settings of the git that an agent runs.

    Git LFS stays in the clone, and finds the operator's store by the alternates.
    """
    drivers = drivers_of(repository)
    lfs = [(f"filter.{LFS}.{kind}", command) for kind, command in drivers.pop(LFS, {}).items()]
    return lfs + _in_the_checkout(repository, drivers, "")


def with_filters(repository: Repository, git: Git, *, storing: bool = False) -> Git:
    """An unconfigured git that has the operator's filters and attributes file, and none of their other settings."""
    theirs, drivers = repository.git.environment, drivers_of(repository)
    if storing and LFS in drivers:
        # Given a name, Git LFS reads no more than the size of the file of that name, which here is the operator's.
        drivers[LFS] = {"clean": "git-lfs clean"}
    kept = "".join(f"export {name}={shlex.quote(theirs[name])}; " for name in _OUR_SETTINGS if name in theirs)
    settings = _in_the_checkout(repository, drivers, f"unset {' '.join(_OUR_SETTINGS)}; {kept}")
    settings.append(("core.attributesFile", repository.own_file("core.attributesfile", "attributes")))
    environment = {**(theirs if drivers else {}), **git.environment}
    first = int(environment.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings, first):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return replace(git, environment=environment | {"GIT_CONFIG_COUNT": str(first + len(settings))})


def _in_the_checkout(repository: Repository, drivers: Drivers, prelude: str) -> list[tuple[str, str]]:
    settings: list[tuple[str, str]] = []
    for name, commands in drivers.items():
        folder = shlex.quote(os.fspath(repository.top or repository.git_folder))
        start = f"{prelude}unset {' '.join(_OUR_PLACES)}; cd {folder} || exit; "
        for kind, command in ({"clean": "cat", "smudge": "cat"} | commands).items():
            # Git fills in %f, and so reads %% as %, in all but a long-running filter.
            opening = start if kind == "process" else start.replace("%", "%%")
            settings.append((f"filter.{name}.{kind}", opening + command))
        settings.append((f"filter.{name}.required", "true"))
    return settings


def filters_on(git: Git, paths: Iterable[str]) -> dict[str, str]:
    """The filter of each path that has one, by the attributes in this git's index."""
    fields = git.fields("check-attr", "--cached", "-z", "--stdin", "filter", stdin=nul_separated(paths))
    named = zip(fields[::3], fields[2::3], strict=True)
    return {path: name for path, name in named if name not in ("unspecified", "unset", "set")}


def newly_filtered(repository: Repository, work: str, tip: str, merged: str) -> list[str]:
    """Changed files that the target has put under a filter since the work was stored without it."""
    if not any(os.path.basename(change.path) == ".gitattributes" for change in repository.differences(work, merged)):
        return []
    paths = [change.path for change in repository.differences(tip, merged) if change.new_mode.startswith("100")]
    git, found = repository.objects.using(GIT_INDEX_FILE=repository.scratch / "attributes"), list[dict[str, str]]()
    for tree in (work, merged):
        git.run("read-tree", tree)
        found.append(filters_on(git.on_files(repository.scratch), paths))
    return [path for path, name in found[1].items() if found[0].get(path) != name]
