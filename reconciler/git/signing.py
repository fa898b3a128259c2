"""Signs commits as the operator's git would, with GPG or SSH. It runs in our own jobs, so no sandbox needs the key."""

from collections.abc import Callable

from reconciler.git.command import GitFailed
from reconciler.git.repository import Repository, private_ref


class NotSigned(GitFailed):
    """The key is missing or locked. That is no fault of the work, and an unsigned commit must not stand in."""


def is_wanted(repository: Repository) -> bool:
    return repository.config.get("commit.gpgsign", "").lower() not in ("", "false", "no", "off", "0")


def sign(make: Callable[[bool], str]) -> str:
    try:
        return make(True)
    except GitFailed as error:
        cure = "Unlock the key where ticks can reach it, or set commit.gpgsign to false in the repository"
        raise NotSigned(f"its commit cannot be signed ({error}). {cure}") from None


def signed_if_wanted(repository: Repository, task_id: str, make: Callable[[bool], str]) -> str:
    """`make` writes the commit, signed or not. Signatures differ, so a job that is run again gets the first one."""
    plain = make(False)
    if not is_wanted(repository):
        return plain
    if commit := repository.resolve(private_ref(task_id, f"signed/{plain}")):
        return commit
    repository.pin(task_id, f"signed/{plain}", commit := sign(make))
    return commit
