"""Lets a server's many requests share one Reconciler, which is for one thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from reconciler.engine.reconciler import Reconciler

T = TypeVar("T")


class SharedReconciler:
    """Callers take turns, and each has the Reconciler to itself."""

    def __init__(self, root: Path) -> None:
        self._reconciler = Reconciler(root)
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="shared")
        self.context = self._reconciler.context
        """Outside a turn, only its settings and layout may be read."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown(cancel_futures=True)
        self.context.close()

    async def turn(self, work: Callable[[Reconciler], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(work, self._reconciler))
