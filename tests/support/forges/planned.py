"""The planner and the real job that talks to a forge, in one process. The test plays git and the agents."""

from types import SimpleNamespace

from reconciler.checks.model.evidence import Comparison, Diffstat
from reconciler.core.effects import EffectResult
from reconciler.integrations.forge.model import Sync
from reconciler.integrations.forge.sync import sync
from reconciler.merge.model.change import OnBranch
from reconciler.merge.model.jobs import Looked, LookForMerge, Publish, Published, Shelve, Shelved, Snapshot, Snapshotted
from reconciler.tasks.model.report import Report
from tests.support.planner import Planner


class ForgePlanner(Planner):
    def __init__(self, forge, cache):
        super().__init__()
        self.forge, self._cache = forge, cache
        self.texts = {}
        self.conflicts = ()
        """What git would find between any pull request and the target."""
        self.configure(repository={"remote": "origin", "verify": [["test"]]})
        self.configure_forge()

    def configure_forge(self, **more):
        where = {"kind": self.forge.kind, "url": self.forge.url, "repository": self.forge.repository}
        self.configure(forge=where | {"intake": {"team": "a", "allowed_resources": {"paths": ["src/**"]}}} | more)

    def poll(self, after_s=60):
        self.now += after_s
        self.settle()
        doers = {Sync: self._sync, LookForMerge: self._look, Shelve: lambda _: Shelved()}
        while jobs := [job for job in self.owed if type(job) in doers]:
            self.results |= {job.key: EffectResult(value=doers[type(job)](job)) for job in jobs}
            self.settle()

    def _commit(self, decided):
        self.texts |= decided.texts
        return super()._commit(decided)

    def _sync(self, job):
        layout, environment = SimpleNamespace(cache=self._cache), {"FORGE_TOKEN": self.forge.token}
        return sync(SimpleNamespace(settings=self.spec.settings, environment=environment, layout=layout), job)

    def _look(self, job):
        head, tip = self.forge.head(job.work.pull_request.branch), self.forge.head("main")
        return Looked(head=head, tip=tip, conflicts=self.conflicts, merged_as=job.merged_as)

    def push(self, branch, commit):
        """Onto the stand-in for GitHub, which only reads the name of a branch's commit."""
        (ref := self.forge.remote / "refs/heads" / branch).parent.mkdir(exist_ok=True)
        ref.write_text(commit)

    def publish(self, name="issue-1"):
        """Take the task from its attempt to its pushed branch, and give the commit."""
        self.work(name)
        self.integrate(name)
        self.verify(name)
        saved = OnBranch(branch=f"reconcile/{name}", commit=f"{name}-commit-{self.task(name).attempt}")
        self.push(saved.branch, saved.commit)
        self.end_job(Publish, Published(saved=saved, branch=saved.branch, found="ours", head=saved.commit), name)
        return saved.commit

    def end_round(self, summary, *, changes=True, name="issue-1"):
        """Have the agent report, with a new commit or with none, and give the branch's commit."""
        self.end_attempt(name, report=Report(summary=summary))
        saved = OnBranch(branch=f"reconcile/{name}", commit=f"{name}-commit-{self.task(name).attempt}")
        comparison = Comparison(tree=f"{name}-tree", diffstat=Diffstat(files=1))
        self.end_job(Snapshot, Snapshotted(comparison=comparison, saved=saved), name)
        self.integrate(name)
        self.verify(name)
        self.push(saved.branch, head := saved.commit if changes else self.forge.head(saved.branch))
        found = {"found": "ours", "changed": ("src/a",)} if changes else {"found": "complete"}
        self.end_job(Publish, Published(saved=saved, branch=saved.branch, head=head, **found), name)
        return head

    def taken_in(self, body="Do it.", by="boss"):
        self.forge.label(number := self.forge.open_issue("A wish", body, by))
        self.poll()
        return f"issue-{number}"

    def proposed(self):
        """The issue is number 1, and its pull request number 2."""
        self.push("main", "tip")
        commit = self.publish(self.taken_in())
        self.poll()
        assert self.state("issue-1") == "awaiting_merge"
        return commit
