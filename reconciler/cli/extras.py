"""For commands whose libraries are an optional install."""

from collections.abc import Generator
from contextlib import contextmanager

from reconciler.errors import Refused, how_to_install


@contextmanager
def needing_extra(extra: str) -> Generator[None]:
    """Turn a failed import into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Refused(
            f"this command needs the `{extra}` extra ({error.name} is missing): {how_to_install(extra)}"
        ) from None
