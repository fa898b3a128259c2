"""A model of everything outside the planner: agents, jobs, and the files that closeout writes."""

from dataclasses import dataclass

from reconciler.core.effects import EffectResult, EndJob, Job, ResultOf
from reconciler.core.reason import Cause
from reconciler.core.workspace import LowDisk, Pruned
from reconciler.merge.model.jobs import ReviewVerdict, ReviewVerdictOf
from reconciler.pipelines.model.plan import CheckPlan, PlanChecked
from reconciler.pipelines.model.run import Check
from reconciler.tasks.model.effects import CloseOut, Drive, StatusOf, TeamLocked
from reconciler.tasks.model.report import AttemptStatus, Failure, Report
from reconciler.tasks.model.usage import Usage
from reconciler.tasks.model.view import TaskView
from tests.simulation.desires import random_plan
from tests.simulation.model_repository import ModelRepository

_FAILURES = ("error_crash", "timeout", "usage_limit", "context_limit", "authentication", "malformed_claim")


@dataclass
class Process:
    task: TaskView | None = None
    job: Job | None = None
    owner: TaskView | None = None
    """The job's task, as it was when the job started."""
    phase: str = "running"
    failure: Failure | None = None
    receipt: EffectResult | None = None
    report: Report | None = None
    tokens: int = 0
    hung_at: float | None = None


class ModelMachine:
    def __init__(self, chance, on_start):
        self._chance = chance
        self._on_start = on_start
        self.faulty = True
        self.now = self.uptime = 1_800_000_000.0
        self.repository = ModelRepository(self.goes_wrong)
        self.processes = {}
        self.alive = {}
        self.receipts = {}
        """Of quick effects. A crash forgets them."""
        self.marked = {}
        self.locked_team = None
        self.disk_is_low = False

    def goes_wrong(self, share):
        return self.faulty and self._chance.random() < share

    def wait(self, seconds):
        self.now += seconds
        self.uptime += seconds

    def answer(self, query):
        kind = type(query)
        if kind is ResultOf:
            process = self.processes.get(query.key)
            return self.receipts.get(query.key) or (process and process.receipt)
        if kind is StatusOf:
            return self._status(self.processes.get(query.key))
        if kind is TeamLocked:
            return query.key == self.locked_team
        if kind is LowDisk:
            return "the disk is nearly full" if self.disk_is_low else None
        if kind is ReviewVerdictOf:
            return self._judgement(query.review)
        return query.default_answer

    def _status(self, process):
        if process is None:
            return AttemptStatus(phase="absent")
        return AttemptStatus(
            phase=process.phase,
            failure=process.failure,
            report=process.report,
            reported=process.report is not None,
            usage=Usage(tokens=process.tokens),
            life_at=process.hung_at or self.now,
        )

    def _judgement(self, review):
        reviewed = self.processes[review.attempts[-1].id]
        return ReviewVerdict(verdict="reject" if reviewed.tokens % 3 == 1 else "approve")

    def perform(self, effect, owner):
        if effect.key in self.receipts:
            return
        if isinstance(effect, Job):
            process = self.processes.get(effect.key) or self._start(effect.key, Process(job=effect, owner=owner))
            if process.phase == "lost":
                self._end(effect.key)
        elif self._quick(effect):
            self.receipts[effect.key] = EffectResult()

    def _quick(self, effect):
        if isinstance(effect, Drive):
            return self._drive(effect.task, effect.want)
        if isinstance(effect, EndJob):
            if not effect.force and self.goes_wrong(0.5):
                return False
            self._end(effect.job)
        elif isinstance(effect, CloseOut):
            task, outcome = effect.task, effect.task.outcome.state
            assert (".done" in effect.markers) == (outcome == "done")
            assert self.marked.setdefault((task.id, task.closeouts), outcome) == outcome
        return True

    def _start(self, key, process):
        self.processes[key] = self.alive[key] = process
        return process

    def _drive(self, task, want):
        key = task.attempt_key
        if want == "run" and key not in self.processes:
            twins = [name for name, other in self.alive.items() if other.task and other.task.id == task.id]
            assert not twins, f"{key} started beside {twins}"
            self._on_start(task)
            self._start(key, Process(task=task))
        elif want in ("stop", "kill") and not self.goes_wrong(0.5):
            self._end(key, Failure(cause=Cause.PROCESS_GONE))
        return want in ("stop", "unschedule")

    def _end(self, key, failure=None):
        """Ending what has not started takes its claim."""
        process = self.processes.get(key) or self._start(key, Process())
        if self.alive.pop(key, None):
            process.phase, process.failure = "ended", failure
            process.receipt = process.receipt or EffectResult(error="was interrupted", lost=True)

    def go_on(self):
        """Some of what runs gets further, in any order."""
        for key, process in list(self.alive.items()):
            if process.phase == "running" and not process.hung_at and not self.goes_wrong(0.3):
                self._finish_job(key, process) if process.job else self._work(key, process)

    def _finish_job(self, key, process):
        job, killed = process.job, self.goes_wrong(0.08)
        if isinstance(job, Check):
            receipt = EffectResult(error="exit 1") if self.goes_wrong(0.2) else EffectResult()
        elif isinstance(job, CheckPlan):
            found = PlanChecked(findings=("too wide",)) if self.goes_wrong(0.2) else None
            receipt = EffectResult(value=found or PlanChecked(tasks=random_plan(self._chance)))
        elif killed and self.goes_wrong(0.5):
            receipt = None  # It was killed before it did anything.
        else:
            known = type(job) in self.repository.handlers
            receipt = EffectResult(value=self.repository.perform(job, process.owner) if known else Pruned())
        if killed:
            process.phase = "lost"
        else:
            process.receipt = EffectResult(error="took too long") if self.goes_wrong(0.02) else receipt
            self._end(key)

    def _work(self, key, process):
        process.tokens += self._chance.randrange(150 if self.faulty else 5) if process.task.spec.prompt_digest else 0
        if self.goes_wrong(0.3):
            return
        if self.goes_wrong(0.2):
            self._end(key, Failure(cause=Cause(self._chance.choice(_FAILURES))))
            return
        if not self.goes_wrong(0.1):
            status = "failed" if self.goes_wrong(0.1) else "needs_input" if self.goes_wrong(0.15) else "ok"
            hints = (self._chance.choice(("blocked", "needs_review")),) if self.goes_wrong(0.15) else ()
            process.report = Report(status=status, relay_hints=hints)
        if self.goes_wrong(0.1):
            process.hung_at = self.now
        elif self.goes_wrong(0.1):
            process.phase = "lost"
        else:
            self._end(key)

    def reboot(self):
        self.uptime = 1.0
        for process in self.alive.values():
            process.phase = "lost"
