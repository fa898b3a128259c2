"""An exam: tests that a second agent writes from a task's text alone, and what they say about the change.

The tests are kept as a stored text, and never as git objects, since every clone can read those.
"""

from typing import Literal

from reconciler.config.values import Value


class Exam(Value, frozen=True, kw_only=True):
    """A task's one exam, from when it is ordered."""

    examiner: str
    """The id of the task that writes it."""
    prompt_digest: str | None
    """The text that it is written for."""
    paper: str | None = None
    """The digest of its files, as a stored text."""
    why_none: str = ""
    """Why there are no tests, if the examiner has ended without any."""
    is_disclosed: bool = False
    """Whether a person has sent the tests to the author. They confirm nothing after that."""

    @property
    def is_pending(self) -> bool:
        return not (self.paper or self.why_none)


class ExamResult(Value, frozen=True, kw_only=True):
    """What the exam's tests that fail on a change's parent do with the change."""

    verdict: Literal["passed", "failed"] | None = None
    why_none: str = ""
    tests: int = 0
    """How many have passed or failed. It is 0 where there is no report, and only an exit code says so."""
    names: tuple[str, ...] = ()
    """The first few."""
    path: str = ""
    """The file of the first that fails."""
    source: tuple[str, ...] = ()
    """The first lines that the examiner wrote there."""
    failure: tuple[str, ...] = ()
    """The lines of the output that matter."""
