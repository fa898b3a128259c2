"""The whole loop, with the reconciler and its jobs killed before each write to the forge, and again after it."""

import collections
import itertools
import re

import httpx
import pytest

from reconciler.process import claims
from tests.support.crashing import killed_at
from tests.support.forges.followed import on_both_forges
from tests.support.forges.serving import Served
from tests.support.workspace import eventually

_WRITE = re.compile(r"/(comments(/\d+)?|pulls|git-receive-pack)$")


class Trap:
    """A proxy. Of the tries of one write, the first never arrives, and the second is done and never answered."""

    def __init__(self, upstream, kill):
        self._http, self._kill = httpx.Client(base_url=upstream, timeout=60), kill
        self.tries = collections.Counter()
        self.server = Served(self._answer)

    def _answer(self, request):
        # A push is known by its new commit, since the rest of it may differ between tries.
        write = (request.target, request.body[:90] if request.target.endswith("pack") else request.body)
        is_write = request.method != "GET" and _WRITE.search(request.target)
        self.tries.update([write] if is_write else [])
        if self.tries[write] != 1:
            headers = dict(request.headers)
            answer = self._http.request(request.method, request.target, headers=headers, content=request.body)
            if self.tries[write] != 2:
                kept = ("Content-Type", "WWW-Authenticate", "Link", "ETag")
                return answer.status_code, {k: answer.headers[k] for k in kept if k in answer.headers}, answer.content
        return self._kill()

    def close(self):
        self.server.close()
        self._http.close()


@pytest.fixture
def trap(project, forge, ws):
    def kill_jobs():
        for job in (ws / "state/jobs").glob("[!.]*"):
            if re.match(r"forge@|issue-1@", job.name) and claims.probe(job).phase != "ended":
                claims.kill(job)

    trap = Trap(forge.url, kill_jobs)
    ws.configure(forge={"url": trap.server.url})
    project.git("remote", "set-url", "origin", str(forge.remote).replace(forge.url[7:], trap.server.url[7:]))
    yield trap
    trap.close()


@on_both_forges
def test_one_task_one_comment_and_one_pull_request(project, forge, ws, trap):
    points, kills = itertools.cycle(range(0, 45, 4)), []

    def until(condition):
        """Each tick is killed too, at one of its writes to the disk."""

        def step():
            kills.append(killed_at(next(points), ws.tick))
            project.poll()
            return condition()

        eventually(step, 240)

    project.labelled("echo start >> $OUT/starts; echo work >> src/new.txt")
    until(lambda: forge.pulls() and "waits for a review" in "".join(project.our_comments()))
    first = project.on_the_forge()
    forge.check(first, "tests", passes=False)
    until(lambda: project.on_the_forge() != first and ws.state("issue-1") == "awaiting_merge")
    forge.merge(2)
    until(lambda: "It is done" in "".join(project.our_comments()))

    assert [(task["id"], task["state"]) for task in ws.json("status", "--all")["tasks"]] == [("issue-1", "done")]
    assert (len(project.our_comments()), len(forge.pulls())) == (1, 1)
    assert (project.out / "starts").read_text() == "start\n" * 2
    assert project.read("src/new.txt", project.on_the_forge("main")) == "work\nwork"
    trapped = {_WRITE.search(target)[1].rstrip("0123456789") for (target, _), tries in trap.tries.items() if tries > 1}
    assert trapped >= {"comments", "comments/", "pulls", *["git-receive-pack"] * (forge.kind == "gitea")}
    assert any(kills)
