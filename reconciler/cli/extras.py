"""For commands whose libraries are an optional install."""

from collections.abc import Generator
from contextlib import contextmanager

from reconciler.errors import Refused


@contextmanager
def needing_extra(extra: str) -> Generator[None]:
    """Turn a failed import into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Refused(
            f"this command needs the `{extra}` extra ({error.name} is missing). "
            f"In agent-reconciler's folder, run: pip install '.[{extra}]'"
        ) from None
