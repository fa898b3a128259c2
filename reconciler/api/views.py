"""The JSON that `status` and `show` give, for the command line, the dashboard and MCP alike."""

from typing import Any

import msgspec

from reconciler.controllers.budgets import today
from reconciler.controllers.clock import local_time
from reconciler.controllers.explain import Subject, approval_fingerprint, explain, subject
from reconciler.controllers.task.admission import Load, still_reserved
from reconciler.engine.health import is_ticking, read_health, why_not_ticking
from reconciler.engine.reconciler import Reconciler
from reconciler.model.pipeline import Gate, Run, Step
from reconciler.model.task import Task
from reconciler.model.trigger import Firing
from reconciler.model.usage import NOTHING, Budget, Usage
from reconciler.model.workspace import Problem
from reconciler.spec.findings import errors_in

Json = dict[str, Any]


class Views:
    """One look at the workspace."""

    def __init__(self, reconciler: Reconciler) -> None:
        self.context = reconciler.context
        self.world = reconciler.look()
        self._load = Load(self.world)

    def time(self, at: float | None) -> str | None:
        return local_time(self.world, at).isoformat(timespec="seconds") if at else None

    def _common(self, record: Subject | Firing) -> Json:
        return {
            "id": record.id,
            "kind": record.kind,
            "state": record.state,
            "reason": record.reason if isinstance(record, Firing) else explain(self.world, record, self._load),
            "since": self.time(record.since),
        }

    def task(self, task: Task) -> Json:
        patch, usage = task.patch, task.usage
        return self._common(task) | {
            "team": task.team,
            "title": task.title,
            "run": task.run,
            "attempt": task.attempt,
            "tokens": usage.tokens,
            "tokens_estimated": usage.estimated,
            "cost_usd": usage.cost_usd,
            "summary": task.report.summary if task.report else None,
            "workdir": self._workdir(task),
            "prompt": str(self.context.layout.prompt(task.attempt_key))
            if task.spec.prompt_digest and task.attempts
            else None,
            "branch": patch and patch.branch,
            "commit": patch and patch.commit,
        }

    def _workdir(self, task: Task) -> str:
        """Where it works, worked or will work. A clone exists only in between."""
        return str(self.context.layout.clones / task.id if task.spec.scope else self.context.layout.root)

    def run(self, run: Run) -> Json:
        budget = self.world.find(Budget, run.id)
        tokens = {"tokens": budget.usage.tokens, "token_budget": budget.limit} if budget else {}
        return self._common(run) | {"pipeline": run.pipeline, "cause": run.cause} | tokens

    def step(self, step: Step) -> Json:
        task = self.world.find(Task, step.id) if step.has_task and step.state == "running" else None
        return {
            "state": step.state,
            "task": step.id if step.has_task else None,
            "task_state": task and task.state,
            "team": step.rule.team,
            "depends_on": step.rule.needs,
            "reason": explain(self.world, task or step, self._load),
        }

    def show(self, name: str) -> Json:
        found = subject(self.world, name)
        if isinstance(found, Run):
            steps = filter(None, (self.world.find(Step, found.part(step)) for step in found.steps))
            gates = filter(None, (self.world.find(Gate, found.part(gate)) for gate in found.gates))
            return self.run(found) | {
                "steps": {step.rule.id: self.step(step) for step in steps},
                "gates": {gate.rule.id: self._common(gate) for gate in gates},
            }
        if isinstance(found, Task):
            attempts = [
                msgspec.to_builtins(attempt)
                | {"started_at": self.time(attempt.started_at), "ended_at": self.time(attempt.ended_at)}
                for attempt in found.attempts
            ]
            step = self.world.find(Step, name) if found.run and not found.attempts else None
            # A task that a failure elsewhere withdrew before it began is, to a person, a skipped step.
            skipped = {"state": "skipped"} if step and step.state == "skipped" else {}
            return self.task(found) | {"attempts": attempts, "waivers": found.spec.waivers} | skipped
        if isinstance(found, Gate):
            return self._common(found) | {"run": found.run, "decided_by": found.decided_by}
        absent = {"attempt": 0, "tokens": 0, "workdir": None, "branch": None, "commit": None}
        return self._common(found) | {"team": found.rule.team, "run": found.run} | absent

    def approvals(self) -> list[Json]:
        asking = [record for kind in (Gate, Task) for record in self.world.records.of(kind, "awaiting_approval")]
        return [self._common(record) | {"fingerprint": approval_fingerprint(record)} for record in asking]

    def tokens(self) -> Json:
        day = today(self.world)
        holding = [task for task in self.world.records.of(Task) if task.attempts and still_reserved(task)]

        def split(used: dict[str, Usage], field: str) -> Json:
            reserved: dict[str, int] = {}
            for task in holding:
                if name := getattr(task, field):
                    reserved[name] = reserved.get(name, 0) + still_reserved(task)
            return {name: _usage(used.get(name, NOTHING), reserved.get(name, 0)) for name in sorted({*used, *reserved})}

        return {
            "used_today": day.usage.tokens,
            "reserved": self._load.reserved_in_all,
            "daily_limit": self.world.settings.limits.daily_tokens,
            "estimated": day.usage.estimated,
            "cache_read": day.usage.cache_read,
            "cost_usd": day.usage.cost_usd,
            "by_team": split(day.by_team, "team"),
            "by_pipeline": split(day.by_pipeline, "pipeline"),
        }

    def problems(self) -> list[str]:
        stuck = [f"{p.subject_kind} {p.subject}: {p.reason}" for p in self.world.records.of(Problem)]
        return [*(str(error) for file in self.world.spec.files for error in errors_in(file.findings)[:3]), *stuck]

    def status(self, *, everything: bool = False) -> Json:
        world, store = self.world, self.context.store
        runs = [*(store.all_archived(Run) if everything else ()), *world.records.of(Run)]
        tasks = [*(store.all_archived(Task) if everything else ()), *world.records.of(Task)]
        recent = (world.find(Run, name) or world.find(Task, name) for name in reversed(world.workspace.recent))
        health = read_health(self.context.layout)
        return {
            "runs": [self.run(run) for run in runs],
            "tasks": [self.task(task) for task in tasks],
            "approvals": self.approvals(),
            "triggered": [self._common(firing) for firing in world.records.of(Firing)],
            "tokens": self.tokens(),
            "recent": [self._common(record) for record in recent if record and record.final],
            "problems": self.problems(),
            "paused": world.paused,
            "last_tick": self.time(health and health.last_tick.timestamp()),
            "ticking": is_ticking(health, world.now),
            "not_ticking": why_not_ticking(health, world.now),
        }


def _usage(usage: Usage, reserved: int) -> Json:
    return {"used": usage.tokens, "estimated": usage.estimated, "reserved": reserved, "cost_usd": usage.cost_usd}
