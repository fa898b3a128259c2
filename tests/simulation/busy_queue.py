"""Many changes at one merge queue: the real planner, against a repository in which it is known what is broken.

A commit is the names of its changes, joined by `+`, so whether it passes is a question about a set. Jobs end in a
seeded order, and some are killed, before or after they have done their work.
"""

import random

from reconciler.checks.model.baseline import BaselineChecked, CheckBaseline
from reconciler.checks.model.evidence import CheckRun, Comparison, Diffstat
from reconciler.checks.model.jobs import Checked, CommandTime, CommandTimes, Verify
from reconciler.core.effects import EffectResult, EndJob
from reconciler.merge.model.change import OnBranch
from reconciler.merge.model.jobs import Integrate, Integrated, Land, Shelve, Shelved, Snapshot, Snapshotted, TargetMoved
from tests.support.planner import Planner

_QUICK = (Snapshot, Integrate, Land, Shelve)


class BusyQueue(Planner):
    def __init__(self, count, *, bad=(), seed=0, kills=0.0, **queue):
        """Each entry of `bad` is a set of names that fail when they are together."""
        super().__init__()
        self.chance, self.kills, self.bad = random.Random(seed), kills, [set(names) for names in bad]
        self.tip, self.passed, self.tips = "root", set(), []
        self.runs, self.tip_runs, self.most_at_once = [], 0, 0
        self.hanging, self.flakes, self.before_job = set(), set(), lambda job: None
        self.hangs_in, self.check_s = "test", 4
        self.names = [f"c{number}" for number in range(1, count + 1)]
        self.configure(
            teams={"a": {"command": ["agent"], "slots": 200}},
            limits={"attempts_per_step": 1, "task_tokens": 1000},
            repository={"verify": [["test"]], "queue": queue},
        )
        for name in self.names:
            self.dispatch(name)
        for name in self.names:
            self.end_attempt(name)
        for name in self.names:
            self.results[self.job(Snapshot, name).key] = EffectResult(value=self._snapshot(name))
        self.settle()

    @property
    def landed(self):
        return [name for name in self.tip.split("+") if name in self.names]

    def states(self):
        return {name: self.state(name) for name in self.names}

    def _snapshot(self, name):
        comparison = Comparison(tree=f"root+{name}", diffstat=Diffstat(files=1))
        return Snapshotted(comparison=comparison, saved=OnBranch(branch=name, commit=f"root+{name}"))

    def _merge(self, task, onto):
        if task.id in onto.split("+"):
            return Integrated(target_sha=onto, holds_candidate=True)
        commit = f"{onto}+{task.id}"
        comparison = Comparison(tree=commit, diffstat=Diffstat(files=1))
        return Integrated(target_sha=onto, comparison=comparison, merge_sha=commit)

    def _integrate(self, job):
        first = self._merge(job.work, job.onto or self.tip)
        top = first.merge_sha
        behind = {}
        for key, work in job.behind.items() if top else ():
            behind[key] = self._merge(work, top)
            top = behind[key].merge_sha
        return first.__replace__(behind=behind)

    def _check(self, commit):
        fails = any(names <= set(commit.split("+")) for names in self.bad) or commit in self.flakes
        self.flakes.discard(commit)
        self.passed |= set() if fails else {commit}
        check = CheckRun(
            stage="verify", tree=commit, command="test", exit_code=int(fails), failure="x" if fails else None
        )
        return Checked(checks=(check,), ran_s=4)

    def _land(self, change):
        if not f"{self.tip}+".startswith(f"{change.merge_sha}+"):
            if (change.entry.batch.base if change.entry.batch else change.target_sha) != self.tip:
                return TargetMoved()
            assert change.merge_sha in self.passed, f"the target was moved to {change.merge_sha}, which never passed"
            self.tip = change.merge_sha
            self.tips.append(self.tip)
        return TargetMoved(commit=change.merge_sha)

    def _perform(self, job):
        match job:
            case Integrate():
                return self._integrate(job)
            case Verify():
                self.answers[CommandTimes, job.key] = (CommandTime(command="test", began_at=0, ran_s=self.check_s),)
                return self._check(job.check.commit)
            case CheckBaseline() if (job.commit or self.tip) == job.skip_commit:
                return BaselineChecked(commit=self.tip)
            case CheckBaseline():
                self.tip_runs += 1
                return BaselineChecked(commit=job.commit or self.tip, found=self._check(job.commit or self.tip))
            case Land():
                return self._land(job.work.change)
        return Shelved()

    def _hangs(self, job):
        return isinstance(job, Verify) and self.hanging & set(job.check.commit.split("+"))

    def step(self):
        """End one job. Returns whether there was one that could."""
        jobs = [job for job in self.owed if isinstance(job, (*_QUICK, Verify, CheckBaseline))]
        assert not [job for job in self.owed if isinstance(job, EndJob) and job.key not in self.results]
        running = [job for job in jobs if isinstance(job, Verify)]
        for job in (job for job in running if job.key not in self.runs):
            self.runs.append(job.key)
            self.answers[CommandTimes, job.key] = (CommandTime(command=self.hangs_in, began_at=self.now),)
        self.most_at_once = max(self.most_at_once, len(running))
        jobs = [job for job in jobs if not self._hangs(job)]
        if not jobs:
            return False
        # Git is quicker than a check, unless the machine is in trouble.
        job = self.chance.choice(jobs if self.kills else [job for job in jobs if isinstance(job, _QUICK)] or jobs)
        self.before_job(job)
        killed = self.chance.random() < self.kills
        value = None if killed and self.chance.random() < 0.5 else self._perform(job)
        self.results[job.key] = EffectResult(error="killed", lost=True) if killed else EffectResult(value=value)
        self.settle()
        assert all(self.waits_for(name) for name in self.names), "a change waits in silence"
        return True

    def play(self, seconds=0):
        """Until nothing runs, and then again each second."""
        ends = self.now + seconds
        for _ in range(5000):
            if self.step():
                continue
            if self.now >= ends:
                assert not [text for text in self.told("problem") if "cannot go on" in text]
                return self
            self.now += 1
            self.settle()
        raise AssertionError("it never settles")
