"""The JSON that `status` and `show` give, for the command line, the dashboard and MCP alike."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict

from reconciler.api.checks import listed_checks
from reconciler.api.people import dealings_json, prompt_path
from reconciler.api.plans import plan_json
from reconciler.checks.model.wording import evidence_json
from reconciler.config.findings import errors_in
from reconciler.config.guards.secrets import redact
from reconciler.config.placeholders import fill
from reconciler.config.terms import target_of
from reconciler.core.workspace import LowDisk, Problem
from reconciler.engine.health import is_ticking, read_health, why_not_ticking
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.people.controllers.actions import actions_for
from reconciler.people.controllers.attention import needs_you
from reconciler.people.controllers.explain import Subject, dependants_of, explain, subject
from reconciler.people.controllers.fingerprints import fingerprint_of
from reconciler.people.controllers.held_tickets import held_tickets
from reconciler.people.controllers.input_requests import awaiting_approval, awaiting_input
from reconciler.people.controllers.stepping_in.reverts import reverts_of
from reconciler.people.model.input_request import approval_fingerprint
from reconciler.pipelines.model.run import Gate, Run, Step, StepState
from reconciler.pipelines.model.trigger import Firing
from reconciler.tasks.controllers.budgets import today
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.controllers.dependencies import standing_reversal
from reconciler.tasks.controllers.lookup import find_view, is_missing, repository_label, task_of, task_view
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.controllers.windows import full_window, windows_of
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.usage import NOTHING, Budget, Usage
from reconciler.tasks.model.view import TaskView

Json = dict[str, Any]
T = TypeVar("T")


def _refused_hosts(task: TaskView) -> list[Json]:
    """By a strict sandbox, to any attempt or to a check of the present change."""
    askers = (*task.attempts, *(task.change.checks if task.change else ()))
    advice = {each.host: each.advice for asker in askers for each in asker.refused}
    return [{"host": host, "advice": words} for host, words in advice.items()]


class Views:
    """One look at the workspace."""

    def __init__(self, reconciler: Reconciler) -> None:
        self.context = reconciler.context
        self.world = reconciler.look()
        self._load = Load(self.world)
        self._damage: list[str] = []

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

    def task(self, task: TaskView) -> Json:
        usage, layout, opened = task.usage, self.context.layout, task.pull_request
        return self._common(task) | {
            "cause": task.outcome and task.outcome.reason.cause,
            "team": task.team,
            "assigned_team": task.assigned_team,
            "title": task.title,
            "repository": repository_label(self.world, task),
            "run": task.run,
            "attempt": task.attempt,
            "tokens": usage.tokens,
            "tokens_estimated": usage.estimated,
            "cost_usd": usage.cost_usd,
            "cost_complete": usage.cost_is_complete,
            "summary": task.round.report.summary if task.round.report else None,
            "workdir": str(layout.workdir(task)),
            "prompt": str(layout.prompt(task.attempt_key)) if task.spec.prompt_digest and task.attempts else None,
            "branch": task.where and task.where.branch,
            "commit": task.commit,
            "issue": task.issue and task.issue.url,
            "pull_request": {"url": opened.url, "state": opened.state} if opened and opened.state else None,
        }

    def _attempt(self, attempt: Attempt) -> Json:
        stored = msgspec.to_builtins(attempt)
        if attempt.failure:
            stored["failure"]["cause"] = attempt.failure.reason.code
        shown = ("number", "team", "executor", "agent", "reserved", "usage", "failure")
        times = {"started_at": self.time(attempt.started_at), "ended_at": self.time(attempt.ended_at)}
        prompt = {"prompt": prompt_path(self.context.layout, attempt)}
        return {name: stored[name] for name in shown if name in stored} | {"model": attempt.model} | times | prompt

    def _terms(self, task: TaskView) -> Json:
        """As they were frozen."""
        if task.terms is None:
            return {}
        target = task.terms.target
        return {
            "target": target.branch + (f" of {redact(target.remote)}" if target.remote else ""),
            "verify": task.verify_commands,
            "evidence": evidence_json(task.change) if task.change and task.change.comparison else None,
            "checks": listed_checks(self.context.layout, task),
        }

    def _readable(self, read: Callable[[], T]) -> T | None:
        """One damaged record is a problem to be listed, and no reason to show nothing."""
        try:
            return read()
        except Refused as damage:
            self._damage.append(str(damage))
            return None

    def recent(self) -> list[Run | TaskView]:
        """The runs and dispatched tasks that ended last, newest first."""
        world = self.world
        names = reversed(world.workspace.recent)
        found = (self._readable(lambda name=name: world.find(Run, name) or find_view(world, name)) for name in names)
        return [record for record in found if record and record.final]

    def run(self, run: Run) -> Json:
        budget = self._readable(lambda: self.world.find(Budget, run.id))
        tokens = {"tokens": budget.usage.tokens, "token_budget": budget.limit} if budget else {}
        params = {name: redact(value) for name, value in run.params.items()}
        about = {"pipeline": run.pipeline, "description": run.description, "params": params, "cause": run.cause}
        return self._common(run) | about | tokens

    def step(self, step: Step) -> Json:
        started = self._readable(lambda: find_view(self.world, step.id)) if step.has_task else None
        task = started if step.state is StepState.RUNNING else None
        return {
            "state": step.shown_state,
            "task": step.id if step.has_task else None,
            "task_state": task and task.state,
            "team": started.team if started else step.rule.team,
            "title": started.title if started else self._title_of(step),
            "depends_on": step.rule.needs,
            "reason": explain(self.world, task or step, self._load),
        }

    def _title_of(self, step: Step) -> str:
        run, title = self.world.find(Run, step.run), step.rule.spec.title
        return redact(fill(title, run.values)) if run and not step.parent else title

    def planned(self, task: TaskView) -> Json:
        """A planner's own task is done once its plan is accepted. Its step, which people go by, ends with its tasks."""
        step = self.world.find(Step, task.id) if task.plan else None
        if not (step and step.children):
            return {}
        children = filter(None, (self.world.find(Step, f"{step.run}.{name}") for name in step.children))
        return {"step": self.step(step), "children": {child.id: self.step(child) for child in children}}

    def reverts(self, task: TaskView) -> Json:
        """`reverted` is null again once its revert has been reverted. `reverted_by` has that whole story."""
        world = self.world
        reversal = standing_reversal(task, lambda name: world.find(Task, name))
        chain = (task_view(world, revert) for revert in reverts_of(world, task))
        return {
            "reverted": reversal and asdict(reversal),
            "reverted_by": [self._common(each) | {"reverts": each.reverts and each.reverts.task} for each in chain],
        }

    def show(self, name: str) -> Json:
        found = subject(self.world, name)
        ways_on = {"fingerprint": fingerprint_of(self.world, found), "actions": actions_for(self.world, found)}
        return self._details(found) | ways_on

    def _details(self, found: Subject) -> Json:
        if isinstance(found, Run):
            steps = filter(None, (self.world.find(Step, found.part(step)) for step in found.steps))
            gates = filter(None, (self.world.find(Gate, found.part(gate)) for gate in found.gates))
            return self.run(found) | {
                "steps": {step.rule.id: self.step(step) for step in steps},
                "gates": {gate.rule.id: self._gate(gate) for gate in gates},
            }
        if isinstance(found, TaskView):
            attempts = list(map(self._attempt, found.attempts))
            step = self.world.find(Step, found.id) if found.run and not found.attempts else None
            # A task that a failure elsewhere withdrew before it began is, to a person, a skipped step.
            skipped = {"state": "skipped"} if step and step.state is StepState.SKIPPED else {}
            return (
                self.task(found)
                | ({"plan": plan_json(self.context.layout, found)} if found.plan else {})
                | {"attempts": attempts, "waivers": found.spec.waivers, "refused_hosts": _refused_hosts(found)}
                | self._terms(found)
                | dealings_json(self.context.layout, found)
                | self.reverts(found)
                | self.planned(found)
                | {"dependants": dependants_of(self.world, found.id)}
                | skipped
            )
        if isinstance(found, Gate):
            return self._gate(found)
        absent = {"attempt": 0, "tokens": 0, "workdir": None, "branch": None, "commit": None}
        return self._common(found) | {"team": found.rule.team, "run": found.run} | absent

    def _gate(self, gate: Gate) -> Json:
        facts = {"run": gate.run, "description": gate.rule.description, "decided_by": gate.decided_by}
        return self._common(gate) | facts

    def approvals(self) -> list[Json]:
        asking = awaiting_approval(self.world)
        return [self._common(record) | {"fingerprint": approval_fingerprint(record)} for record in asking]

    def tokens(self) -> Json:
        day = today(self.world)
        holding = [attempt for attempt in self.world.records.of(Attempt) if attempt.still_reserved]

        def split(used: dict[str, Usage], name_of: Callable[[Attempt], str | None]) -> Json:
            reserved: dict[str, int] = {}
            for attempt in holding:
                if name := name_of(attempt):
                    reserved[name] = reserved.get(name, 0) + attempt.still_reserved
            return {name: _usage(used.get(name, NOTHING), reserved.get(name, 0)) for name in sorted({*used, *reserved})}

        return {
            "used_today": day.usage.tokens,
            "reserved": self._load.reserved_in_all,
            "daily_limit": self.world.settings.limits.daily_tokens,
            "estimated": day.usage.estimated,
            "cache_read": day.usage.cache_read,
            "cost_usd": day.usage.cost_usd,
            "cost_complete": day.usage.cost_is_complete,
            "by_team": split(day.by_team, lambda attempt: attempt.team),
            "by_pipeline": split(day.by_pipeline, lambda attempt: task_of(self.world, attempt).pipeline),
        }

    def cost(self) -> Json:
        usage, limit = today(self.world).usage, self.world.settings.limits.daily_usd
        return {"usd_today": usage.cost_usd, "complete": usage.cost_is_complete, "daily_limit": limit}

    def windows(self) -> list[Json]:
        """The teams that have a usage window, or a limit on one."""
        teams = ((name, team, windows_of(self.world, name)) for name, team in self.world.settings.teams.items())
        return [
            {
                "team": name,
                "max_window_percent": team.max_window_percent,
                "held": full_window(self.world, name) is not None,
                "windows": [
                    {"name": each.name, "used_percent": each.used_percent, "resets_at": self.time(each.resets_at)}
                    for each in windows
                ],
            }
            for name, team, windows in teams
            if windows or team.max_window_percent is not None
        ]

    def problems(self) -> list[str]:
        stuck = [f"{p.what}: {p.reason}" for p in self.world.records.of(Problem)]
        return [
            *(str(error) for file in self.world.spec.files for error in errors_in(file.findings)[:3]),
            *map(str, self.world.spec.settings_errors),
            # A disk that filled at once had no room for the commit that says so.
            *filter(None, [self.world.workspace.holds.get("disk") or self.world.query(LowDisk())]),
            *stuck,
            *(
                f"the repository {name} is missing: there is no folder {each.path}"
                for name, each in self.world.settings.repositories.items()
                if is_missing(self.world, target_of(self.world.settings, name))
            ),
            *dict.fromkeys(self._damage),
        ]

    def status(self, *, everything: bool = False) -> Json:
        world, store = self.world, self.context.store
        runs = [*(store.all_archived(Run, self._damage.append) if everything else ()), *world.records.of(Run)]
        tasks = [*(store.all_archived(Task, self._damage.append) if everything else ()), *world.records.of(Task)]
        health = read_health(self.context.layout)
        return {
            "runs": [self.run(run) for run in runs],
            "tasks": [self.task(task_view(world, task)) for task in tasks],
            "needs_you": [need.as_json() for need in needs_you(world)],
            "held_back": held_tickets(world),
            "approvals": self.approvals(),
            "questions": [
                {"id": task.id, "text": task.round.question.text, "options": task.round.question.options}
                for task in awaiting_input(world)
                if task.round.question
            ],
            "triggered": [self._common(firing) for firing in world.records.of(Firing)],
            "tokens": self.tokens(),
            "cost": self.cost(),
            "subscriptions": self.windows(),
            "recent": [self._common(record) | _title(record) for record in self.recent()],
            "problems": self.problems(),
            "paused": world.paused,
            "last_tick": self.time(health and health.last_tick.timestamp()),
            "ticking": is_ticking(health, world.now),
            "not_ticking": why_not_ticking(health, world.now),
        }


def _title(record: Run | TaskView) -> Json:
    return {"title": record.title} if isinstance(record, TaskView) else {}


def _usage(usage: Usage, reserved: int) -> Json:
    cost = {"cost_usd": usage.cost_usd, "cost_complete": usage.cost_is_complete}
    return {"used": usage.tokens, "estimated": usage.estimated, "reserved": reserved} | cost
