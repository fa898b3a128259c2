"""The real planner on records in memory, with the outside played by the test. A pass takes under a millisecond."""

import msgspec

from reconciler.checks.model.evidence import CheckRun, Comparison, Diffstat, TestEvidence
from reconciler.checks.model.jobs import Checked, Verify
from reconciler.checks.model.results import TestProof
from reconciler.config.catalog import PipelineFile, Spec
from reconciler.config.compiled import CompiledPipeline, Scope, TaskFile, TaskSpec, digest
from reconciler.config.settings_file import SettingsFile, freeze_settings
from reconciler.config.values import replace
from reconciler.core.effects import Archived, EffectResult, IdInUse, Job, ResultOf
from reconciler.core.notices import Notice
from reconciler.core.reason import Cause
from reconciler.core.world import World
from reconciler.engine.planner import owed_effects, plan
from reconciler.merge.model.change import OnBranch
from reconciler.merge.model.jobs import Integrate, Integrated, Shelve, Shelved, Snapshot, Snapshotted
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.explain import explain
from reconciler.people.controllers.request import Actor, Role
from reconciler.store.kinds import KINDS
from reconciler.store.store import MemoryStore
from reconciler.tasks.controllers.dispatch import Dispatch, StartRun
from reconciler.tasks.controllers.lookup import find_view
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.model.effects import StatusOf
from reconciler.tasks.model.preparation import Prepare, Prepared
from reconciler.tasks.model.report import AttemptStatus, Failure
from reconciler.tasks.model.task import Task

PROMPT = "Work on {{ task.id }}."
PROVEN = TestEvidence(proof=TestProof())
_TEAMS = {name: {"command": ["agent"], "slots": 9, "sandbox": "auto"} for name in "ab"}


def task_spec(policy="auto", **fields):
    scope = policy and Scope(paths=("src/**",), merge_policy=policy)
    return TaskSpec(timeout_s=60, scope=scope, **{"prompt_digest": digest(PROMPT)} | fields)


class Planner:
    def __init__(self):
        self.store, self.now = MemoryStore(), 1_800_000_000.0
        self.answers = {}
        """By the query's class and key. An exception is raised."""
        self.results, self.statuses, self.notices, self.actions, self.owed = {}, {}, [], [], []
        self._written = {"teams": _TEAMS, "limits": {"retry_delay_seconds": 0, "task_tokens": 1000}}
        self._files, self._set_back_s = [], 0
        self.configure()

    def configure(self, **sections):
        self._written |= sections
        self.spec = Spec(freeze_settings(SettingsFile.model_validate(self._written)), self._files)

    def world(self):
        seq, uptime = self.store.last_commit + 1, self.now + self._set_back_s
        return World(self.spec, self.store.records, self._answer, now=self.now, uptime=uptime, seq=seq)

    def set_clock_back(self, seconds):
        self.now, self._set_back_s = self.now - seconds, self._set_back_s + seconds
        self.settle()

    def _answer(self, query):
        if isinstance(given := self.answers.get((type(query), query.key)), Exception):
            raise given
        if given is not None:
            return given
        if isinstance(query, ResultOf):
            return self.results.get(query.key)
        if isinstance(query, StatusOf):
            return self.statuses.get(query.key, AttemptStatus(phase="running"))
        if isinstance(query, Archived):
            return self.store.archived(KINDS[query.kind], query.id)
        if isinstance(query, IdInUse):
            return self.store.archived(Task, query.key) is not None
        return query.default_answer

    def _commit(self, decided):
        self.store.commit(decided.mutations, decided.texts, self.now)
        self.actions += decided.actions
        self.notices += [m.after for m in decided.mutations if m.before is None and isinstance(m.after, Notice)]
        return decided

    def run_pass(self):
        return self._commit(plan(self.world()))

    def settle(self):
        """Pass until nothing moves. Quick effects succeed, and jobs wait for the test."""
        for _ in range(100):
            moved = self.run_pass().mutations
            self.owed = [effect for _, effect in owed_effects(self.world())]
            assert not [effect for effect in self.owed if isinstance(effect, Exception)]
            quick = [e.key for e in self.owed if not isinstance(e, Job) and e.key not in self.results]
            self.results |= dict.fromkeys(quick, EffectResult())
            if not (moved or quick):
                return
        raise AssertionError("it never settles")

    def submit(self, request, *, by="me", role=Role.APPROVER, fingerprint=None, settle=True):
        submission = Submission(Actor(by, role), request, fingerprint)
        reply = self._commit(plan(self.world(), [submission], only_requests=True)).replies[0]
        if settle:
            self.settle()
        return reply

    def dispatch(self, name="t", policy="auto", team="a", after=(), **fields):
        task_file = TaskFile(id=name, spec=task_spec(policy, **fields), text=PROMPT)
        self.submit(Dispatch((task_file,), team, queue=True, after=after))

    def start_run(self, *steps, gates=(), params=()):
        fixed = {"version": "1", "token_budget": 10_000, "blast_radius": "step", "allowed_teams": ("a", "b")}
        compiled = CompiledPipeline(id="p", params=dict(params), gates=gates, steps=steps, texts={}, **fixed)
        frozen = msgspec.Raw(msgspec.json.encode(compiled))
        self._files[:] = [PipelineFile(file="p.yaml", id="p", version="1", findings=(), frozen=frozen)]
        return self.submit(StartRun("p"))

    def job(self, kind, name="t"):
        [job] = [job for job in self.owed if isinstance(job, kind) and job.key.startswith(f"{name}@")]
        return job

    def end_job(self, kind, value=None, name="t", **failure):
        self.results[self.job(kind, name).key] = EffectResult(value=value, **failure)
        self.settle()

    def end_attempt(self, name="t", cause=None, **status):
        """Prepares the attempt first, if that is still to do."""
        if self.state(name) == "starting":
            self.end_job(Prepare, Prepared(base="tip" if self.task(name).spec.scope else None), name)
        failure = cause and Failure(cause=Cause(cause))
        self.statuses[self.task(name).attempt_key] = AttemptStatus(phase="ended", failure=failure, **status)
        self.settle()

    def work(self, name="t", files=1, **facts):
        """Take the task through its attempt and its snapshot."""
        self.end_attempt(name)
        self.snapshot(name, files, **facts)

    def snapshot(self, name="t", files=1, **facts):
        comparison = Comparison(
            tree=f"{name}-tree", diffstat=Diffstat(files=files), **{"may_hold_a_test": True} | facts
        )
        saved = OnBranch(branch=f"reconcile/{name}", commit=f"{name}-commit")
        self.end_job(Snapshot, Snapshotted(comparison=comparison, saved=saved), name)

    def integrate(self, name="t", tree=None):
        comparison = replace(self.task(name).change.comparison, tree=tree or f"{name}-tree")
        self.end_job(Integrate, Integrated(target_sha="tip", comparison=comparison, merge_sha=f"{name}-merge"), name)

    def verify(self, name="t", failure=None, tests=PROVEN):
        tree = self.task(name).change.comparison.tree
        check = CheckRun(stage="verify", tree=tree, command="test", exit_code=int(bool(failure)), failure=failure)
        self.end_job(Verify, Checked(checks=(check,), tests={self.job(Verify, name).check.commit: tests}), name)

    def finish_shelving(self, name="t"):
        self.end_job(Shelve, Shelved(), name)

    def task(self, name="t"):
        return find_view(self.world(), name)

    def state(self, name="t"):
        return self.task(name).state

    def waits_for(self, name):
        world = self.world()
        return str(explain(world, self.task(name), Load(world)))

    def told(self, topic):
        return [notice.text for notice in self.notices if notice.topic == topic]
