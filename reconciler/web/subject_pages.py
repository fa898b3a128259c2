"""What the pages of one run and of one task show."""

import contextlib
from collections import Counter

from reconciler.api.checks import check_output
from reconciler.api.door import edits_by_hand
from reconciler.api.logs import LogReader
from reconciler.api.permissions import grant_of
from reconciler.api.views import Json, Views
from reconciler.checks.model.evidence import Diffstat
from reconciler.checks.model.wording import change_evidence, failed_exam_in_words
from reconciler.config.guards.secrets import redact
from reconciler.core.wording import standing, state_in_words
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.files import read_regular
from reconciler.merge.handlers.views import task_diff
from reconciler.people.controllers.explain import Subject
from reconciler.pipelines.model.run import Gate, Run, Step, drawn_after
from reconciler.store.blobs import load_blob
from reconciler.store.history import timeline
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.usage import Budget
from reconciler.tasks.model.view import TaskView
from reconciler.web import graph
from reconciler.web.decisions import stepping_in
from reconciler.web.diffs import File, parse_diff
from reconciler.web.pages import speaker_of, state_of
from reconciler.web.rendering import tone

_LOG_BYTES = 256 * 1024
_REPORT_BYTES_MAX = 1024 * 1024
_DIFFS_KEPT = 8
_CHECK_OUTPUT_BYTES = 64 * 1024
_NOTABLE = ("bad", "ask")
_TONES_BY_URGENCY = (*_NOTABLE, "busy", "idle", "off", "good")


def _tone_of(part: Subject) -> str:
    return tone(part.state, part.reason)


def _urgency(part: Subject) -> int:
    return _TONES_BY_URGENCY.index(_tone_of(part))


def run_page(views: Views, run: Run) -> Json:
    world = views.world
    steps = list(filter(None, (world.find(Step, run.part(name)) for name in run.steps)))
    gates = list(filter(None, (world.find(Gate, run.part(name)) for name in run.gates)))
    spoken_for = [speaker_of(world, step) for step in steps]
    parts = {part.rule.id: part for part in (*gates, *steps)}
    states = {gate.rule.id: standing(gate) for gate in gates} | {
        step.rule.id: state_in_words(state_of(speaker), speaker.reason)
        for step, speaker in zip(steps, spoken_for, strict=True)
    }
    after = drawn_after(steps)
    needs = [(gate.rule.id, ()) for gate in gates] + [
        (step.rule.id, tuple(name for name in (*after[step.rule.id], *step.rule.gates) if name in parts))
        for step in steps
    ]
    return {
        "run": run,
        "details": views.show(run.id),
        "budget": world.find(Budget, run.id),
        "notable": sorted((part for part in (*gates, *spoken_for) if _tone_of(part) in _NOTABLE), key=_urgency),
        "steps": sorted(spoken_for, key=_urgency),
        "parts": parts,
        "states": states,
        "counts": Counter(states[step.rule.id] for step in steps),
        "drawing": graph.draw(tuple(needs)) if 0 < len(parts) <= graph.PARTS_MAX else None,
    }


def part_page(reconciler: Reconciler, views: Views, part: Subject) -> Json:
    """The page of a task, a gate, or a step that has no task yet."""
    logs, logs_cut = LogReader(reconciler, part.id).tail(_LOG_BYTES)
    by_source: dict[str, str] = {}
    for title, text in logs:
        by_source[title] = by_source.get(title, "") + text
    run = views.world.find(Run, part.run) if isinstance(part, Gate) else None
    return {
        "part": part,
        "details": views.show(part.id),
        "params": views.run(run)["params"] if run else {},
        "timeline": timeline(views.context.layout, part),
        "logs": by_source,
        "logs_cut": logs_cut,
    }


def task_page(reconciler: Reconciler, views: Views, task: TaskView, *, is_update: bool) -> Json:
    """`is_update` says that a page is only keeping itself current."""
    record = views.world.find(Task, task.id)
    try:
        files, diff_problem = _files(views, task), None
    except Refused as error:
        files, diff_problem = [], str(error)
    page = part_page(reconciler, views, task)
    return page | {
        **stepping_in(views, task),
        "task": task,
        "plan": (plan := page["details"].get("plan", [])),
        "plan_drawing": _draw_plan(plan),
        "budget": views.world.find(Budget, task.budget),
        "prompt": redact(_stored(views, task.spec.prompt_digest)),
        "report": _report(views, task),
        "evidence": change_evidence(task.change),
        "failed_exam": failed_exam_in_words(task.change) if task.change else [],
        "checks": page["details"].get("checks", []),
        "check_output": check_output(views.context.layout, task, _CHECK_OUTPUT_BYTES) if task.spec.scope else [],
        "check_failed": bool(task.change and any(check.failure for check in task.change.checks)),
        "grant": record and grant_of(views.world, record),
        "edits": _edits(reconciler, task, is_update=is_update),
        "files": files,
        "size": (task.change and task.change.diffstat) or _size_of(files),
        "diff_problem": diff_problem,
    }


def change_page(task: TaskView, diff: str) -> Json:
    """A diff that is too costly to read at every update, on a page of its own."""
    files = parse_diff(diff)
    return {"task": task, "files": files, "size": _size_of(files), "diff_problem": None}


def _edits(reconciler: Reconciler, task: TaskView, *, is_update: bool) -> str:
    """Looking for edits reads the clone. So an update goes by what was found when the page opened or last decided."""
    found: dict[str, str] = reconciler.context.memo.setdefault(_edits, {})
    if not is_update:
        found.pop(task.key, None)
        with contextlib.suppress(Refused):  # An approval meets the same trouble, and says what it is.
            found.update({task.key: edits} if (edits := edits_by_hand(reconciler, task.id)) else {})
    return found.get(task.key, "")


def _draw_plan(plan: list[Json]) -> graph.Drawing | None:
    needs = tuple((planned["name"], planned["depends_on"]) for planned in plan)
    return graph.draw(needs) if 0 < len(plan) <= graph.PARTS_MAX else None


def _size_of(files: list[File]) -> Diffstat:
    return Diffstat(files=len(files), added=sum(f.added for f in files), removed=sum(f.removed for f in files))


def _files(views: Views, task: TaskView) -> list[File]:
    """Only of work that is committed. Reading a clone is too much to do at every refresh."""
    change = task.change
    if not (change and change.saved and (change.snapshot_tree or not change.has_clone)):
        return []
    version = task.id, change.saved, change.merge_sha, change.delivered, change.has_clone
    kept: dict[object, list[File]] = views.context.memo.setdefault(_files, {})
    if version not in kept:
        if len(kept) >= _DIFFS_KEPT:
            del kept[next(iter(kept))]
        kept[version] = parse_diff(task_diff(views.context, task))
    return kept[version]


def _stored(views: Views, digest: str | None) -> str:
    try:
        return load_blob(views.context.layout, digest) if digest else ""
    except Refused as error:
        return f"({error})"


def _report(views: Views, task: TaskView) -> str:
    """The report that the worker wrote, or else its final message."""
    try:
        written = read_regular(views.context.layout.reports / f"{task.id}.md", _REPORT_BYTES_MAX) if task.final else b""
    except (FileNotFoundError, Refused):
        written = b""
    return redact(written.decode("utf-8-sig", errors="replace")) or _stored(views, task.round.message)
