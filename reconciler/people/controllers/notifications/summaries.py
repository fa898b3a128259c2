"""The longer texts that people get: what is asked, what is promised, and how things stand."""

from collections.abc import Sequence
from functools import partial

from reconciler.config.guards.text import count, duration, one_line
from reconciler.core.wording import spoken
from reconciler.core.workspace import Problem
from reconciler.core.world import World
from reconciler.people.controllers.attention import Need, needs_you, params_in_words, steps_behind
from reconciler.people.controllers.explain import dependants_of, explain
from reconciler.people.controllers.held_tickets import held_tickets
from reconciler.people.controllers.promises import open_promises, promise_line
from reconciler.pipelines.model.run import Gate, GateState, Run
from reconciler.tasks.controllers.budgets import today
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import TaskView

_PROMISES_ROOM = 1400
_STATUS_ROOM = 700


def listing(title: str, lines: Sequence[str], room: int | None = None) -> list[str]:
    """A heading, and as many of the lines as there is room for. Nothing if there are none."""
    shown: list[str] = []
    for line in lines:
        if room is not None and (room := room - len(line) - 3) < 0 and shown:
            shown.append(f"- and {len(lines) - len(shown):,} more")
            break
        shown.append(f"- {line}")
    return [f"{title} ({len(lines):,}):", *shown] if lines else []


def promises_note(world: World, task_id: str) -> str:
    promises = open_promises(world)
    own = [promise for promise in promises if promise.task == task_id]
    limit = max(120, _PROMISES_ROOM // max(1, len(own)) - 40)
    lines = listing("Open promises", [promise_line(world, p, limit, with_task=False) for p in own], _PROMISES_ROOM)
    others = len(promises) - len(own)
    return "\n".join([*lines, *([count(others, "other open promise")] if others else [])])


def approval_details(world: World, asking: Gate | TaskView) -> str:
    """What the notice does not say by itself."""
    summary = asking.summary if isinstance(asking, TaskView) else ""
    facts = _gate_facts(world, asking) if isinstance(asking, Gate) else {"Summary": summary}
    if isinstance(asking, TaskView) and asking.round.closing_question not in one_line(summary, 500):
        facts["It ended on a question"] = asking.round.closing_question
    facts["Rejecting it cancels"] = ", ".join(dependants_of(world, asking.id))
    return "\n".join(f"{name}: {one_line(value, 500)}" for name, value in facts.items() if value)


def _gate_facts(world: World, gate: Gate) -> dict[str, str]:
    run = world.records.need(Run, gate.run)
    passed = [other.rule.id for other in world.records.of(Gate, GateState.PASSED, run=run.id) if other.rule.check]
    return {
        "About": gate.rule.description,
        "Steps behind it": steps_behind(world, gate),
        "Params": params_in_words(run),
        "Passed": ", ".join(passed),
        "Asked because": f"the gate says approval: {gate.rule.approval}",
    }


def _need_line(world: World, need: Need) -> str:
    first = need.evidence[0] if need.kind == "question" else need.reason.brief
    what = "waits for approval" if need.state == "awaiting_approval" else f"{need.kind}: {one_line(first, 160)}"
    title = f" ({one_line(need.title, 60)})" if need.title and need.kind != "gate" else ""
    return f"{need.id} ({duration(world.now - need.since)}) {what}{title}"


def status_text(world: World) -> str:
    needs = needs_you(world)
    load, asked = Load(world), {need.id for need in needs}
    tasks = map(partial(task_view, world), world.records.of(Task))
    live = [r for r in (*world.records.of(Run, *Run.machine.open), *tasks) if r.id not in asked]
    live.sort(key=lambda record: record.state == TaskState.QUEUED)
    work = [
        f"{r.id} {spoken(r.state, r.reason)}: {one_line(explain(world, r, load).plain, 120)}" for r in live[:20]
    ] + [r.id for r in live[20:]]
    problems = [f"{problem.subject}: {one_line(problem.reason.plain)}" for problem in world.records.of(Problem)]
    lines = [
        *listing("Needs you", [_need_line(world, need) for need in needs], _STATUS_ROOM),
        *listing("Tickets held back", [one_line(str(ticket)) for ticket in held_tickets(world)], _STATUS_ROOM),
        *listing("Problems", problems, _STATUS_ROOM),
        *(listing("Live", work, 2 * _STATUS_ROOM) or ["Nothing is running."]),
        *(["Paused: nothing new starts."] if world.paused else []),
        f"Tokens today: {today(world).usage.tokens:,} of {world.settings.limits.daily_tokens:,}",
        count(len(open_promises(world)), "open promise"),
    ]
    return "\n".join(lines)
