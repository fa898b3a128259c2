"""The tools. Their docstrings and field descriptions are what the model reads."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, TypeVar

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from reconciler.api.documents import as_document
from reconciler.api.logs import LogReader
from reconciler.api.pipelines import list_pipelines
from reconciler.api.shared import SharedReconciler
from reconciler.api.views import Json, Views
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import NeedsOption, Refused
from reconciler.mcp.dispatch import Order, cancel, coordinators_door, dispatch, progress, start_run
from reconciler.merge.handlers.views import task_diff
from reconciler.people.controllers.explain import subject
from reconciler.people.controllers.promises import AddPromise, ResolvePromise, open_promises, promise_json
from reconciler.tasks.model.view import TaskView

T = TypeVar("T")

_LISTED_MAX = 50
_ACTIONS_MAX = 200
_POLL_S = 0.25

Id = Annotated[str, Field(description="The id of a task, a run, or a run's step or gate (<run>.<name>).")]


class Tools:
    def __init__(self, shared: SharedReconciler) -> None:
        self._shared = shared

    async def _answer(self, work: Callable[[Reconciler], T]) -> T:
        try:
            return as_document(await self._shared.turn(work))
        except NeedsOption as error:
            raise ToolError(error.spelled("`{}`")) from None
        except (Refused, OSError) as error:
            raise ToolError(str(error)) from None

    async def dispatch(
        self,
        team: Annotated[str, Field(description="One of the teams that `status` lists.")],
        text: Annotated[str, Field(description="The task, as Markdown. Give this or `file`.")] = "",
        file: Annotated[str, Field(description="A Markdown task file, relative to the workspace.")] = "",
        id: Annotated[str, Field(description="A new id. Default: its task_id, else the file's name.")] = "",
        queue: Annotated[bool, Field(description="Wait for a slot if the team is busy, and do not refuse.")] = False,
        after: Annotated[tuple[str, ...], Field(description="Tasks that must be done first.")] = (),
        followups: Annotated[tuple[str, ...], Field(description="What you promise to do once it is done.")] = (),
    ) -> Json:
        """Give a team one task, and start it if the team has room. It must name the files that it may change:

        ---
        allowed_resources: {paths: ["src/login/**", "tests/**"]}
        ---
        # Fix the redirect after login
        What to do, and how to tell that it is done.

        `paths: []` is read-only. The front matter also takes task_id, verify, review, token_budget, timeout_minutes
        and, if `status` lists several, repository. An id that is taken is refused, so repeating a call duplicates
        nothing.
        """
        return await self._answer(partial(dispatch, Order(team, text, file, id, queue, after, followups)))

    async def run(
        self,
        pipeline: Annotated[str, Field(description="One of the pipelines that `status` lists.")],
        params: Annotated[dict[str, str] | None, Field(description="Values for the pipeline's params.")] = None,
    ) -> Json:
        """Start a run of a pipeline. Each call starts another."""
        return await self._answer(partial(start_run, pipeline, params or {}))

    async def cancel(self, id: Annotated[str, Field(description="A task that you have dispatched.")]) -> Json:
        """Stop a task that you dispatched. Its work stays on its branch, and tasks that come after it are cancelled."""
        return await self._answer(partial(cancel, id))

    async def status(self) -> Json:
        """The teams and pipelines, live runs and tasks with what each waits for, approvals, questions and tokens."""
        return await self._answer(_status)

    async def show(
        self,
        id: Id,
        wait_seconds: Annotated[
            float, Field(ge=0, le=600, description="Wait this long for it to end or to need a person.")
        ] = 0,
    ) -> Json:
        """One task or run: its state, why it waits or how it ended, its summary, attempts, branch and commit."""
        deadline = time.monotonic() + wait_seconds
        while True:
            shown, moving = await self._answer(partial(progress, id))
            if not moving or time.monotonic() >= deadline:
                return shown
            await asyncio.sleep(_POLL_S)

    async def logs(
        self,
        id: Id,
        attempt: Annotated[int | None, Field(ge=1, description="Default: all attempts.")] = None,
        characters: Annotated[int, Field(ge=1, le=200_000, description="How much of the end to give.")] = 16_000,
        checks: Annotated[bool, Field(description="Give the output of setup and verify, not the agent's.")] = False,
    ) -> Json:
        """The end of what a task's agent or its checks, a run's steps or a gate printed, with secrets redacted."""
        return await self._answer(partial(_logs, id, attempt, characters, checks))

    async def diff(
        self,
        id: Annotated[str, Field(description="The id of a task.")],
        characters: Annotated[int, Field(ge=1, le=200_000, description="How much of its start to give.")] = 32_000,
    ) -> Json:
        """A task's change as a patch, after a list of its files: what landed, what waits, or its work so far."""
        return await self._answer(partial(_diff, id, characters))

    async def plan(self) -> Json:
        """What the next tick would do, in order and with reasons. It changes nothing."""
        actions = await self._answer(lambda reconciler: reconciler.preview().actions)
        return {"actions": actions[:_ACTIONS_MAX], "left_out": len(actions[_ACTIONS_MAX:])}

    async def promises(self) -> Json:
        """The follow-ups that were promised and are still open, oldest first."""
        return await self._answer(_promises)

    async def promise_add(
        self,
        text: Annotated[str, Field(description="What you will do.")],
        task: Annotated[str | None, Field(description="The task whose completion it waits for.")] = None,
    ) -> Json:
        """Record something that you have promised to do later, so that it outlasts your context."""
        return {
            "id": await self._answer(lambda reconciler: coordinators_door(reconciler).submit(AddPromise(text, task)))
        }

    async def promise_resolve(self, id: Annotated[int, Field(description="As `promises` lists it.")]) -> Json:
        """Mark a promise as kept, once you have done it."""
        return {
            "answer": await self._answer(
                lambda reconciler: coordinators_door(reconciler).submit(ResolvePromise(str(id)))
            )
        }


def _status(reconciler: Reconciler) -> Json:
    views = Views(reconciler)
    status, world = views.status(), views.world
    tasks = sorted(status["tasks"], key=lambda task: task["state"] == "queued")
    return status | {
        "tasks": tasks[:_LISTED_MAX],
        "tasks_left_out": len(tasks[_LISTED_MAX:]),
        "teams": {name: {"agent": team.agent, "slots": team.slots} for name, team in world.settings.teams.items()},
        "repositories": list(filter(None, (world.settings.repository.name, *world.settings.repositories))),
        "pipelines": list_pipelines(world, None),
        "open_promises": len(open_promises(world)),
    }


def _logs(name: str, attempt: int | None, characters: int, checks: bool, reconciler: Reconciler) -> Json:
    # An agent's events are many times longer than their readable form.
    pieces, cut = LogReader(reconciler, name, attempt=attempt, checks=checks).tail(16 * characters)
    logs: list[Json] = []
    room = characters
    for source, text in reversed(pieces):
        if room > 0:
            logs.insert(0, {"source": source, "text": text[-room:]})
        room -= len(text)
    return {"id": name, "logs": logs, "truncated": cut or room < 0}


def _diff(name: str, characters: int, reconciler: Reconciler) -> Json:
    task = subject(reconciler.look(), name)
    if not (isinstance(task, TaskView) and task.spec.scope):
        raise Refused(f"{name} has no diff, since it is not a task with a scope")
    text = task_diff(reconciler.context, task, 4 * characters + 4096)
    return {"id": name, "state": task.state, "diff": text[:characters], "truncated": len(text) > characters}


def _promises(reconciler: Reconciler) -> Json:
    world = reconciler.look()
    return {"promises": [promise_json(world, promise) for promise in open_promises(world)]}
