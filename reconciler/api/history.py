"""Finds runs and tasks, live or finished, for `history` and its page."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from math import ceil
from typing import Literal

from msgspec.structs import replace

from reconciler.api.views import Json, Views
from reconciler.config.guards.text import one_line
from reconciler.config.values import Value
from reconciler.core.reason import NO_REASON, Reason
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.model.change import ChangeState
from reconciler.people.controllers.explain import explain
from reconciler.pipelines.model.run import Gate, GateState, Run, RunState, Step
from reconciler.store.summaries import Summary
from reconciler.tasks.controllers.clock import zone
from reconciler.tasks.controllers.lookup import find_view, repository_label
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.model.attempt import AttemptState
from reconciler.tasks.model.task import TaskState
from reconciler.tasks.model.view import TaskView

PAGE_SIZE = 50
PAGE_SIZE_MAX = 1000
_TEXT_MAX = 200
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_ENDINGS = ("done", "succeeded", "failed", "cancelled", "escalated", "quarantined")
_NEVER_SHOWN = {"attempting", "merging", "ended", "draft", "stacked", "suspect", "closed"}
_STATES = {
    "live",
    "rejected",
    "probing",
    "reverting",
    "proposing",
    *TaskState,
    *RunState,
    *AttemptState,
    *ChangeState,
} - _NEVER_SHOWN
COMMON_STATES = ("live", "queued", "running", "awaiting_approval", "awaiting_input", "blocked", *_ENDINGS, "rejected")


class Search(Value, frozen=True, kw_only=True):
    text: str = ""
    """Words, each of which is a part of the id, of the title or of a run's description."""
    since: str = ""
    state: str = ""
    kind: Literal["", "run", "task"] = ""
    team: str = ""
    page: int = 1
    page_size: int = PAGE_SIZE


def search(views: Views, wanted: Search) -> Json:
    """What moved last comes first."""
    _check(wanted)
    found = list(_matches(views, wanted))
    start = (wanted.page - 1) * wanted.page_size
    load = Load(views.world)
    return {
        "items": [_item(views, summary, load) for summary in found[start : start + wanted.page_size]],
        "total": len(found),
        "page": wanted.page,
        "pages": ceil(len(found) / wanted.page_size),
    }


def _check(wanted: Search) -> None:
    if wanted.state and wanted.state not in _STATES:
        raise Refused(f"'{one_line(wanted.state, 40)}' is not a state. Try one of: {', '.join(COMMON_STATES)}")
    if len(wanted.text) > _TEXT_MAX:
        raise Refused(f"a search has at most {_TEXT_MAX} characters")
    if wanted.page < 1 or not 1 <= wanted.page_size <= PAGE_SIZE_MAX:
        raise Refused(f"pages count from 1, and each holds 1 to {PAGE_SIZE_MAX:,} items")


def _matches(views: Views, wanted: Search) -> Iterator[Summary]:
    found = views.context.store.summaries()
    if wanted.since:
        start = moment_of(views.world, wanted.since)
        found = takewhile(lambda summary: summary.since >= start, found)
    found = (_as_its_step(views.world, summary) if summary.is_planner else summary for summary in found)
    if wanted.state == "live":
        found = (summary for summary in found if summary.state not in _ENDINGS)
    elif wanted.state == "rejected":
        found = (summary for summary in found if summary.rejected)
    elif wanted.state == GateState.AWAITING_APPROVAL:
        at_a_gate = {gate.run for gate in views.world.records.of(Gate, GateState.AWAITING_APPROVAL)}
        found = (summary for summary in found if summary.state == wanted.state or summary.id in at_a_gate)
    elif wanted.state:
        found = (summary for summary in found if summary.state == wanted.state)
    if wanted.kind:
        found = (summary for summary in found if summary.kind == wanted.kind)
    if wanted.team:
        found = (summary for summary in found if summary.team == wanted.team)
    for word in unicodedata.normalize("NFC", wanted.text).casefold().split():
        found = _holding(word, found)
    return found


def _planning_step(world: World, summary: Summary) -> Step | None:
    """The step that speaks for a planner whose tasks have started."""
    with contextlib.suppress(Refused):  # `status` tells of a damaged record.
        step = world.find(Step, summary.id) if summary.is_planner else None
        return step if step and step.children else None
    return None


def _as_its_step(world: World, summary: Summary) -> Summary:
    step = _planning_step(world, summary)
    return replace(summary, state=step.shown_state) if step else summary


def _holding(word: str, found: Iterator[Summary]) -> Iterator[Summary]:
    return (summary for summary in found if word in f"{summary.id} {summary.title} {summary.description}".casefold())


def moment_of(world: World, text: str) -> float:
    """A time without an offset is in the workspace's time zone."""
    if span := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", text):
        return world.now - float(span[1]) * _UNITS_S[span[2]]
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or zone(world)).timestamp()
    except (ValueError, OverflowError):
        raise Refused(
            f"'{one_line(text, 40)}' is not a time. Give a span such as 12h or 7d, or a date such as 2027-01-31"
        ) from None


def _item(views: Views, summary: Summary, load: Load) -> Json:
    """A record that cannot be read is still listed, with that as its reason."""
    world = views.world
    try:
        record = world.find(Run, summary.id) if summary.kind == "run" else find_view(world, summary.id)
        reason = explain(world, _planning_step(world, summary) or record, load) if record else NO_REASON
    except Refused as damage:
        record, reason = None, Reason(detail=str(damage))
    task = record if isinstance(record, TaskView) else None
    return {
        "id": summary.id,
        "title": summary.title,
        "state": summary.state,
        "kind": summary.kind,
        "team": summary.team or None,
        "repository": task and repository_label(world, task),
        "since": views.time(summary.since),
        "reason": reason,
        "rejected": summary.rejected,
        "commit": task and task.commit,
        "cost_usd": task and task.usage.cost_usd,
    }
