"""Reads the logs of a run, task or gate, a piece at a time."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from reconciler.agents.dialects import readable
from reconciler.api.checks import check_logs
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import printable
from reconciler.engine.reconciler import Reconciler
from reconciler.files import Unreadable, open_regular
from reconciler.people.controllers.explain import subject
from reconciler.pipelines.model.run import Gate, GateState, Run
from reconciler.tasks.controllers.attempts import status_of
from reconciler.tasks.controllers.lookup import find_view
from reconciler.tasks.model.attempt import AttemptState, attempt_id
from reconciler.tasks.model.view import TaskView

_PIECE_BYTES = 4 * 1024 * 1024


class LogReader:
    def __init__(
        self, reconciler: Reconciler, name: str, *, attempt: int | None = None, raw: bool = False, checks: bool = False
    ) -> None:
        self._reconciler, self._name, self._attempt, self._raw = reconciler, name, attempt, raw
        self._checks = checks
        self._read_to: dict[Path, int] = {}
        self.several = False
        """Whether there is more than one attempt to tell apart."""

    def ended(self) -> bool:
        world = self._reconciler.look()
        found = subject(world, self._name)
        # There may be no tick to notice its exit.
        if isinstance(found, TaskView) and found.state == AttemptState.RUNNING and not self._checks:
            seen = status_of(world, found.last_attempt)
            return seen.phase == "ended" and not seen.failure
        return found.final

    def _sources(self) -> Iterator[tuple[str, Path, str]]:
        """Each log's title and path, and the agent whose events it holds."""
        world, layout = self._reconciler.look(), self._reconciler.context.layout
        found = subject(world, self._name)
        if isinstance(found, Gate) and (job := found.key if found.state is GateState.CHECKING else found.job):
            yield found.id, layout.log(job), "command"
        tasks = [find_view(world, found.part(step)) for step in found.steps] if isinstance(found, Run) else [found]
        for task in (task for task in tasks if isinstance(task, TaskView)):
            if self._checks:
                yield from ((title, path, "command") for title, path in check_logs(layout, task, self._attempt))
                continue
            for attempt in (attempt for attempt in task.attempts if self._attempt in (None, attempt.number)):
                key, title = attempt_id(task.id, attempt.number), f"{task.id}, attempt {attempt.number}"
                yield title, layout.log(key), "command" if self._raw else attempt.agent
                yield title, layout.error_log(key), "command"

    def read_new(self, *, to_the_end: bool = True) -> Iterator[tuple[str, str]]:
        """Each source's title and printable text. An unfinished last line is kept back, unless `to_the_end`."""
        sources = list(self._sources())
        self.several = len({title for title, _, _ in sources}) > 1
        for title, path, agent in sources:
            for data in self._pieces(path, to_the_end):
                if text := readable(agent, data.decode(errors="replace")):
                    yield title, printable(redact(text))

    def tail(self, size_bytes: int) -> tuple[list[tuple[str, str]], bool]:
        """Like `read_new`, for only the end of each log; and whether something before that was left out."""
        cut = False
        for _, path, _ in self._sources():
            with contextlib.suppress(FileNotFoundError, Unreadable), open(open_regular(path), "rb") as file:
                if (start := os.fstat(file.fileno()).st_size - size_bytes) > 0:
                    next_line = os.pread(file.fileno(), size_bytes - 1, start).find(b"\n") + 1
                    cut, self._read_to[path] = True, start + next_line
        return list(self.read_new()), cut

    def _pieces(self, path: Path, to_the_end: bool) -> Iterator[bytes]:
        try:
            descriptor = open_regular(path)
        except (FileNotFoundError, Unreadable):
            return
        with open(descriptor, "rb") as file:
            while data := os.pread(file.fileno(), _PIECE_BYTES, self._read_to.get(path, 0)):
                whole = data[: data.rfind(b"\n") + 1] or (data if to_the_end or len(data) == _PIECE_BYTES else b"")
                if not whole:
                    return
                self._read_to[path] = self._read_to.get(path, 0) + len(whole)
                yield whole
