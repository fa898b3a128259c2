"""A model of the repository and of the jobs that work on it. It refuses to land what was not checked.

It keeps its own account of what was granted, and of the terms that each task was promised, and believes no record.
"""

from collections import Counter

from reconciler.checks.model.baseline import BaselineChecked, CheckBaseline
from reconciler.checks.model.evidence import CheckRun, Comparison, Diffstat, Finding, TestEvidence, Violation
from reconciler.checks.model.exam import ExamResult
from reconciler.checks.model.jobs import Checked, CheckExam, ExamChecked, Probe, ProbedFirst, ProbeFirst, Verify
from reconciler.checks.model.results import TestProof
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.merge.model.change import Blocker, OnBranch
from reconciler.merge.model.jobs import (
    Integrate,
    Integrated,
    Land,
    Looked,
    LookForMerge,
    Propose,
    Publish,
    Published,
    Revert,
    Shelve,
    Shelved,
    Snapshot,
    Snapshotted,
    TargetMoved,
    Trim,
)
from reconciler.tasks.model.preparation import Gather, Gathered, Prepare, Prepared
from reconciler.tasks.model.report import Failure

_LEFTOVER = Finding(rule="leftover", text="is a backup", mendable=True)


class ModelRepository:
    def __init__(self, goes_wrong):
        self._goes_wrong = goes_wrong
        self.branches = {name: [f"start of {name}"] for name in ("main", "release", "trunk")}
        self.promised = {}
        """For each run and task, the repository's settings when it was dispatched or last retried."""
        self.in_effect = Counter()
        """For each task, its landings less its reverts. A `retry` asks for a new change, and counts anew."""
        self.granted = set()
        """Pairs of what was granted, and the tree that it was granted to."""
        self.trees = {}
        """By commit."""
        self.authors = {}
        """By commit, the task as it was when the commit was made."""
        self.proposals = Counter()
        self.versions = Counter()
        """By task, how often a person has edited its work or sent it back. What was granted before does not hold."""
        self.sent_back = set()
        self.handlers = {
            Prepare: self._prepare,
            Gather: self._gather,
            Snapshot: self._snapshot,
            Integrate: self._integrate,
            Verify: self._verify,
            CheckExam: self._check_exam,
            Land: self._land,
            ProbeFirst: self._probe_first,
            Probe: self._probe,
            CheckBaseline: self._check_tip,
            Revert: self._revert,
            Publish: self._publish,
            Propose: self._propose,
            LookForMerge: self._look_for_merge,
            Trim: lambda task, change: None,
            Shelve: lambda task, change: Shelved(),
        }

    def move_tip(self):
        for name, history in self.branches.items():
            history.append(f"person-{name}-{len(history)}")

    def work_of(self, task):
        return f"{task.attempt_key}.{self.versions[task.id]}"

    def edit_by_hand(self, name):
        self.versions[name] += 1
        self.sent_back.discard(name)

    def send_back(self, task):
        self.versions[task.id] += 1
        self.sent_back.add(task.id)

    def _history(self, task):
        branch = task.terms.target.branch
        assert branch == self.promised[task.id].branch, f"{task.id} works on a branch that it was not meant for"
        return self.branches[branch]

    def _ground(self, task):
        return task.change.footing.commit if task.change.footing else self._history(task)[-1]

    def _prepare(self, task, change):
        if self._goes_wrong(0.05):
            return Prepared(failure=Failure(cause=Cause.SETUP))
        return Prepared(base=self._ground(task) if task.spec.scope else None)

    def _gather(self, task, change):
        tip, work = self._ground(task), self.work_of(task)
        prepared = Prepared(base=tip, conflicts=("src/a",) if self._goes_wrong(0.1) else ())
        if not task.reverts or self.versions[task.id]:
            return Gathered(prepared=prepared)
        self.granted.add(("approval", work))  # The command was the approval.
        return Gathered(prepared=prepared, reverted_tree=f"{work} on {tip}")

    def _compare(self, task, snapshot, tip):
        """Gives the commit too, unless the guard objects."""
        tree = f"{snapshot} on {tip}"
        if self._goes_wrong(0.08):
            violations = (Violation(path="ops/cron", rule="paths"),)
            return Comparison(tree=tree, diffstat=Diffstat(files=1), violations=violations), None
        policy, large = task.spec.scope.merge_policy, task.attempt % 2 == 1
        findings = (_LEFTOVER,) if task.attempt % 3 == 1 and len(task.id) % 2 and not task.reverts else ()
        asks = policy == "manual" or (policy == "tiered" and bool(large or findings)) or task.id in self.sent_back
        self.granted |= {("scope", tree)} | (set() if asks else {("approval", snapshot)})
        self.trees[commit := f"{tree} for {task.change.approver}"] = tree
        self.authors[commit] = task
        diffstat = Diffstat(files=99 if large else 1)
        return Comparison(tree=tree, diffstat=diffstat, findings=findings, may_hold_a_test=True), commit

    def _check_exam(self, task, change):
        if self._goes_wrong(0.3):
            return ExamChecked(problem="it cannot be loaded", load_failure="SyntaxError")
        return ExamChecked(paper="tests")

    def _snapshot(self, task, change):
        assert not (task.exam and task.exam.is_pending), f"the examiner of {task.id} can read its change"
        if self._goes_wrong(0.05) and not task.reverts:
            return Snapshotted(comparison=Comparison(tree="unchanged", diffstat=Diffstat()))
        comparison, commit = self._compare(task, self.work_of(task), change.base)
        return Snapshotted(comparison=comparison, saved=OnBranch(branch="own", commit=commit or "refused"))

    def _integrate(self, task, change):
        tip = self._ground(task)
        if change.merge_sha in self._history(task):
            return Integrated(target_sha=tip, holds_candidate=True)
        if change.entry.onto:
            comparison, commit = self._compare(task, self.work_of(task), change.entry.onto)
            return Integrated(target_sha=change.entry.onto, comparison=comparison, merge_sha=commit, clashes=not commit)
        if self._goes_wrong(0.1):
            return Integrated(target_sha=tip, conflicts=("src/a",))
        comparison, commit = self._compare(task, self.work_of(task), tip)
        return Integrated(target_sha=tip, comparison=comparison, merge_sha=commit)

    def _check(self, stage, commit, failure):
        tree = self.trees[commit]
        return Checked(checks=(CheckRun(stage=stage, tree=tree, command=stage, exit_code=0, failure=failure),))

    def _verify(self, task, change):
        if self._goes_wrong(0.15):
            return self._check("verify", change.merge_sha, "`test` exited 1")
        covered = (*(change.entry.batch.commits if change.entry.batch else ()), change.merge_sha)
        self.granted |= {("verification", self.trees[commit]) for commit in covered}
        proven = [commit for commit in covered if not self._goes_wrong(0.3)]
        self.granted |= {("proof", self.trees[commit]) for commit in proven}
        tests = {commit: TestEvidence(proof=TestProof() if commit in proven else None) for commit in covered}
        for commit in covered:
            if (exam := self.authors[commit].exam) and exam.paper:
                verdict = "failed" if self._goes_wrong(0.3) else "passed"
                tests[commit] = replace(tests[commit], exam=ExamResult(verdict=verdict))
                self.granted.discard(("failed exam", self.trees[commit]))
                if verdict == "failed" or not exam.is_disclosed:
                    self.granted.add(("proof" if verdict == "passed" else "failed exam", self.trees[commit]))
        return replace(self._check("verify", change.merge_sha, None), tests=tests)

    def _require_checks(self, task, change):
        tree, snapshot = self.trees[change.merge_sha], self.work_of(task)
        verify = self.promised[task.id].verify if task.spec.verify is None else task.spec.verify
        assert not change.footing, f"{task.id} left before the change that it stands on"
        assert ("scope", tree) in self.granted, f"{task.id} left without a scope check"
        assert not verify or ("verification", tree) in self.granted, f"{task.id} is unverified"
        assert ("approval", snapshot) in self.granted, f"{task.id} is not approved"
        is_trusted = {("proof", tree), ("person", snapshot)} & self.granted or task.reverts
        assert task.spec.scope.merge_policy != "tiered" or is_trusted, f"{task.id} landed unasked with no proof"
        is_doubted = ("failed exam", tree) in self.granted and ("person", snapshot) not in self.granted
        assert not (task.spec.scope.merge_policy == "tiered" and is_doubted), f"{task.id} failed its exam, and landed"
        judged = {("review", snapshot), ("person", snapshot)} & self.granted
        assert not task.spec.review or judged, f"{task.id} is not reviewed"

    def _land(self, task, change):
        history = self._history(task)
        if change.merge_sha not in history:
            if self._goes_wrong(0.1):
                return TargetMoved(blocker=Blocker(text="a person's edits are in the way"))
            if (change.entry.batch.base if change.entry.batch else change.target_sha) != history[-1]:
                return TargetMoved()
            riders = [
                (self.authors[commit], commit) for commit in (change.entry.batch.commits if change.entry.batch else ())
            ]
            for author, commit in (*riders, (task, change.merge_sha)):
                assert f" on {history[-1]} for " in commit, f"{author.id} landed on another parent than it was made on"
                self._require_checks(author, replace(author.change, merge_sha=commit))
                history.append(commit)
                self.in_effect[author.id, author.closeouts] += 1
                assert self.in_effect[author.id, author.closeouts] == 1, f"{author.id} landed twice"
        return TargetMoved(commit=change.merge_sha)

    def _red_tip(self):
        failure = "`test` exited 1" if self._goes_wrong(0.3) else None
        return CheckRun(stage="verify", tree="tip", command="test", exit_code=int(bool(failure)), failure=failure)

    def _probe_first(self, task, change):
        return ProbedFirst(target_failure=run if (run := self._red_tip()).failure else None)

    def _check_tip(self, job):
        commit = job.commit or self.branches[job.environment.target.branch][-1]
        return BaselineChecked(
            commit=commit, found=None if commit == job.skip_commit else Checked(checks=(self._red_tip(),))
        )

    def _probe(self, task, change):
        return self._check("health_probe", task.commit, "`probe` exited 1" if self._goes_wrong(0.3) else None)

    def _revert(self, task, change):
        revert = f"revert of {task.commit}"
        if revert not in self._history(task):
            self._history(task).append(revert)
            self.in_effect[task.id, task.closeouts] -= 1
        return TargetMoved(commit=revert)

    def _publish(self, task, change):
        self._require_checks(task, change)
        return Published(saved=OnBranch(branch="own", commit=change.merge_sha), branch="own", head=change.merge_sha)

    def _propose(self, task, change):
        self.proposals[task.id, task.closeouts] += 1
        assert self.proposals[task.id, task.closeouts] == 1, f"pr_command ran twice for {task.id}"

    def _look_for_merge(self, task, change):
        return Looked(head="head", tip="tip", merged_as=None if self._goes_wrong(0.7) else task.pull_request.pushed)

    def perform(self, job, task):
        if isinstance(job, CheckBaseline):
            return self._check_tip(job)
        return self.handlers[type(job)](task, task.change)
