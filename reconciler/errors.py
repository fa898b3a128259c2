"""The errors that reach a person as a message, with no traceback."""


class Refused(Exception):
    """The request cannot be carried out. The message names the cause and what to do."""


class NeedsOption(Refused):
    """The request would go through with one more option, which each front end spells in its own way."""

    def __init__(self, problem: str, option: str, purpose: str) -> None:
        self.problem, self.option, self.purpose = problem, option, purpose
        super().__init__(self.spelled("--{}"))

    def spelled(self, form: str) -> str:
        return f"{self.problem}. Pass {form.format(self.option)} {self.purpose}"


class Busy(Refused):
    """Another process has held the writer lock for too long."""


class InsideJob(Busy):
    """This process belongs to a task or a check, and whatever it started would be ended with that."""


class Halted(Refused):
    """The ledger cannot be used. No work can go on, and no notice can be raised to say so."""


class Unwritable(Halted):
    """The disk would not take a commit, so nothing was changed."""


class RemoteFailed(Refused):
    """Git could not deal with the repository's remote, which says nothing about the work."""


class DiskFull(Exception):
    """A program has failed for want of room on the disk, which says nothing about the work that it was given.

    Like `Interrupted`, it is no `Refused`.
    """


class Interrupted(Exception):
    """A program of ours was killed from outside, so the job is done again.

    It is no `Refused`: code that turns a refusal into an outcome for the task must let this one pass.
    """


def how_to_install(extra: str) -> str:
    return f"in agent-reconciler's folder, run pip install '.[{extra}]', or pipx install --force '.[all]'"


def describe_error(error: Exception) -> str:
    """Our own messages and the system's stand by themselves. Anything else is a fault, and is named by its class."""
    return (
        str(error)
        if isinstance(error, Refused | Interrupted | DiskFull | OSError)
        else f"{type(error).__name__}: {error}"
    )
