"""A model of the repository and of the jobs that work on it. It refuses to land what was not checked."""

from collections import Counter

from msgspec.structs import replace

from reconciler.model.attempt import Failure
from reconciler.model.change import Blocker, Diffstat, Violation
from reconciler.model.change_jobs import (
    Integrate,
    Land,
    LookForMerge,
    Probe,
    Progress,
    Propose,
    Publish,
    Revert,
    Snapshot,
    Verify,
    patch_of,
)
from reconciler.model.task_effects import Prepare, Prepared


class ModelRepository:
    def __init__(self, goes_wrong):
        self._goes_wrong = goes_wrong
        self.history = ["start"]
        self.in_effect = Counter()
        """For each task, its landings less its reverts. A `retry` asks for a new change, and counts anew."""
        self.granted = set()
        """Pairs of what was granted, and the commit or tree that it was granted to."""
        self.proposals = Counter()
        self.handlers = {
            Prepare: self._prepare,
            Snapshot: self._snapshot,
            Integrate: self._integrate,
            Verify: self._verify,
            Land: self._land,
            Probe: self._probe,
            Revert: self._revert,
            Publish: self._publish,
            Propose: self._propose,
            LookForMerge: self._look_for_merge,
        }

    def move_tip(self):
        self.history.append(f"person-{len(self.history)}")

    def _prepare(self, task, patch):
        if self._goes_wrong(0.05):
            return Prepared(failure=Failure(cause="setup"))
        fresh = replace(patch, base=self.history[-1], tree=None, tip=None, candidate=None, violations=(), checks=())
        return Prepared(patch=fresh if task.spec.scope else None)

    def _judge(self, task, patch, tip):
        if self._goes_wrong(0.08):
            found = replace(patch, candidate=None, violations=(Violation(path="ops/cron", rule="paths"),))
            return Progress(patch=found, refusal="out of scope")
        policy = task.spec.scope.merge_policy
        asks = policy == "manual" or (policy == "tiered" and task.attempt % 2 == 1)
        candidate = f"{patch.tree} on {tip} for {patch.approver}"
        self.granted |= {("scope", candidate)} | (set() if asks else {("approval", patch.tree)})
        return Progress(patch=replace(patch, tip=tip, candidate=candidate, asks=asks, diffstat=Diffstat(files=1)))

    def _snapshot(self, task, patch):
        if self._goes_wrong(0.05):
            return Progress(patch=replace(patch, tree="unchanged", diffstat=Diffstat()))
        return self._judge(task, replace(patch, tree=task.attempt_key, work=task.attempt_key), patch.base)

    def _integrate(self, task, patch):
        if patch.candidate in self.history:
            return Progress(patch=replace(patch, commit=patch.candidate))
        if self._goes_wrong(0.1):
            return Progress(patch=replace(patch, candidate=None), failure=Failure(cause="conflict"))
        return self._judge(task, patch, self.history[-1])

    def _verify(self, task, patch):
        if self._goes_wrong(0.15):
            return Progress(patch=patch, failure=Failure(cause="verify_failed"))
        self.granted.add(("verification", patch.candidate))
        return Progress(patch=patch)

    def _require_checks(self, task, patch):
        assert ("scope", patch.candidate) in self.granted, f"{task.id} left without a scope check"
        assert not task.spec.verify or ("verification", patch.candidate) in self.granted, f"{task.id} is unverified"
        assert ("approval", patch.tree) in self.granted, f"{task.id} is not approved"
        judged = {("review", patch.tree), ("person", patch.tree)} & self.granted
        assert not task.spec.review or judged, f"{task.id} is not reviewed"

    def _land(self, task, patch):
        if patch.candidate not in self.history:
            if self._goes_wrong(0.1):
                return Progress(patch=patch, obstacle=Blocker(text="a person's edits are in the way"))
            if patch.tip != self.history[-1]:
                return Progress(patch=patch)
            self._require_checks(task, patch)
            self.history.append(patch.candidate)
            self.in_effect[task.id, task.closeouts] += 1
            assert self.in_effect[task.id, task.closeouts] == 1, f"{task.id} landed twice"
        return Progress(patch=replace(patch, commit=patch.candidate))

    def _probe(self, task, patch):
        return Progress(patch=replace(patch, unhealthy="the probe failed") if self._goes_wrong(0.3) else patch)

    def _revert(self, task, patch):
        revert = f"revert of {patch.commit}"
        if revert not in self.history:
            self.history.append(revert)
            self.in_effect[task.id, task.closeouts] -= 1
        return Progress(patch=replace(patch, revert=revert))

    def _publish(self, task, patch):
        self._require_checks(task, patch)
        return Progress(patch=replace(patch, published=patch.candidate))

    def _propose(self, task, patch):
        self.proposals[task.id, task.closeouts] += 1
        assert self.proposals[task.id, task.closeouts] == 1, f"pr_command ran twice for {task.id}"
        return Progress(patch=patch)

    def _look_for_merge(self, task, patch):
        return Progress(patch=patch if self._goes_wrong(0.7) else replace(patch, commit=patch.published))

    def perform(self, job):
        return self.handlers[type(job)](job.task, patch_of(job.task))
