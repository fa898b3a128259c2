"""The whole loop, with the reconciler and its jobs killed before each write to the forge, and again after it."""

import collections
import itertools
import re

import httpx
import pytest

from reconciler.process import claims
from tests.support.crashing import THOROUGH, killed_at
from tests.support.forges.serving import Served
from tests.support.workspace import eventually

_WRITE = re.compile(r"/(comments(/\d+)?|pulls(/\d+)?|git-receive-pack)$")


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


_AGENT = """echo start >> $OUT/starts; case $RECONCILE_ATTEMPT in \
1) echo work >> src/new.txt;; \
2) echo '{"status": "done", "summary": "The check is flaky, and it is in won."}' > $RECONCILE_RESULT;; \
*) echo work >> src/new.txt; echo '{"status": "done", "summary": "Guards the division."}' > $RECONCILE_RESULT;; esac"""


@pytest.mark.parametrize("forge", ["gitea", *["github"] * THOROUGH], indirect=True)
def test_a_conversation_of_two_rounds_says_everything_once(project, forge, ws, trap):
    points, kills = itertools.cycle(range(0, 45, 4)), []

    def until(condition):
        """Each tick is killed too, at one of its writes to the disk."""

        def step():
            kills.append(killed_at(next(points), ws.tick))
            project.poll()
            return condition()

        eventually(step, 240)

    project.labelled(_AGENT)
    until(lambda: forge.pulls() and "waits for a review" in "".join(project.our_comments()))
    first = project.on_the_forge()
    forge.check(first, "tests", passes=False)
    forge.comment(2, "@bot which currency is that?")
    forge.review(2, "comments", lines=[("src/new.txt", "This divides by zero")], by="stranger")
    until(lambda: project.our_comments(2))
    assert all(words in ws.show("issue-1")["reason"] for words in ("CI is red: tests", "by stranger do not reach"))
    assert ("which currency" in project.prompt(2, "issue-1"), "by zero" in project.prompt(2, "issue-1")) == (1, 0)

    forge.check(first, "tests", passes=True)
    forge.reply(2, "src/new.txt", "Please fix this")
    until(lambda: "Guards the division" in forge.pulls()[0]["body"])
    assert "by zero" in project.prompt(3, "issue-1")
    last = project.on_the_forge()
    forge.merge(2)
    until(lambda: "It is done" in "".join(project.our_comments()))

    assert [(task["id"], task["state"]) for task in ws.json("status", "--all")["tasks"]] == [("issue-1", "done")]
    assert (len(project.our_comments()), len(forge.pulls())) == (1, 1)
    answer, change = project.our_comments(2)
    assert ("changed nothing" in answer, "it is in won" in answer) == (True, True)
    assert change.startswith(f"Pushed {last}, which changes ` src/new.txt `")
    assert (project.out / "starts").read_text() == "start\n" * 3
    assert project.read("src/new.txt", project.on_the_forge("main")) == "work\nwork"
    assert project.git("ls-remote", forge.remote, "refs/heads/reconcile/*") == ""
    trapped = {_WRITE.search(target)[1].rstrip("0123456789") for (target, _), tries in trap.tries.items() if tries > 1}
    assert trapped >= {"comments", "comments/", "pulls", "pulls/", *["git-receive-pack"] * (forge.kind == "gitea")}
    assert any(kills)
