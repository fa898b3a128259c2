"""Makes and removes a checkout of one commit."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from reconciler.agents.caches import private_folder
from reconciler.git.command import Git
from reconciler.git.repository import Repository

_SECOND_LEVEL = ("-mindepth", "2", "-maxdepth", "2", "-type", "d", "-print0")


class TargetTip(NamedTuple):
    """The branch that the work is for, as a clone is to know it."""

    branch: str
    commit: str
    remote: str | None = None


def remove_folder(folder: Path) -> None:
    if not os.path.lexists(folder):
        return
    # Removing a large checkout takes half as long as making it, so its folders go side by side.
    inner = subprocess.run(["find", folder, *_SECOND_LEVEL], capture_output=True).stdout
    subprocess.run(["xargs", "-0", "-r", "-P4", "-n32", "rm", "-rf", "--"], input=inner, capture_output=True)
    if subprocess.run(["rm", "-rf", "--", folder], capture_output=True).returncode:
        # Some tools, such as Go, leave folders that cannot be written.
        subprocess.run(["chmod", "-R", "u+rwX", "--", folder], capture_output=True)
        shutil.rmtree(folder)


def remove_checkout(folder: Path) -> None:
    remove_folder(folder)
    remove_folder(private_folder(folder))


def check_out(repository: Repository, folder: Path, commit: str, branch: str, target: TargetTip) -> Git:
    """A new repository that borrows the objects, and shares no config, hook or ref."""
    remove_checkout(folder)
    repository.make_git_folder(folder / ".git", f"refs/heads/{branch}", bare=False)
    tags = repository.git.text("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags").splitlines()
    heads = [f"{at} refs/heads/{name}" for name, at in {target.branch: target.commit, branch: commit}.items()]
    (folder / ".git/packed-refs").write_bytes(os.fsencode("".join(f"{line}\n" for line in heads + tags)))
    git = Git.unconfigured(folder)
    for key, value in zip(("user.name", "user.email"), repository.identity, strict=True):
        git.run("config", key, value)
    git.run("-c", "checkout.workers=0", "read-tree", "--reset", "-u", commit)
    return git
