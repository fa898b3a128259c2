"""A project whose remote is on a forge, and which takes that forge's issues."""

import pytest

from tests.support.project import Project, git
from tests.support.workspace import eventually

on_both_forges = pytest.mark.parametrize("forge", ["github", "gitea"], indirect=True)


class FollowedProject(Project):
    def __init__(self, ws, forge, clock):
        super().__init__(ws)
        self.forge, self.clock = forge, clock
        self.git("remote", "add", "origin", forge.remote)
        self.git("push", "-q", "origin", "main")
        (self.out / "secrets.env").write_text(f"FORGE_TOKEN={forge.token}\n")
        ws.configure(
            env_file=str(self.out / "secrets.env"),
            repository={"remote": "origin", "verify": [["sh", "-c", "! grep -r broken src"]]},
            forge={
                "kind": forge.kind,
                "url": forge.url,
                "repository": forge.repository,
                "intake": {"label": "agent", "team": "dev", "allowed_resources": {"paths": ["src/**"]}},
            },
        )

    def poll(self):
        """Let one poll fall due, and all that follows from it happen."""
        self.clock.advance(61)
        self.ws.settle()

    def poll_until(self, condition):
        return eventually(lambda: (self.poll(), condition())[1], 120)

    def labelled(self, script, title="Add a file", by="boss"):
        """An issue that the obedient agent carries out."""
        number = self.forge.open_issue(title, f"Please.\n\n```\n$ {script}\n```", by)
        self.forge.label(number)
        return number

    def proposed(self, script="echo $RECONCILE_ATTEMPT >> src/new.txt"):
        """The number of the pull request for a new issue."""
        name = f"issue-{self.labelled(script)}"
        self.poll()
        assert self.ws.state(name) == "awaiting_merge", self.ws.show(name)["reason"]
        return self.forge.pulls()[-1]["number"]

    def on_the_forge(self, branch="reconcile/issue-1"):
        """The branch's commit, fetched."""
        self.git("fetch", "-q", "origin", branch)
        return self.git("rev-parse", "FETCH_HEAD")

    def push_as_a_person(self, branch, files):
        clone = self.out / "person"
        git(self.out, "init", "-q", "--template=", clone)
        git(clone, "fetch", "-q", self.forge.remote, branch)
        git(clone, "checkout", "-q", "FETCH_HEAD")
        for name, text in files.items():
            (clone / name).write_text(text)
        git(clone, "add", "-A")
        git(clone, "commit", "-qm", "by a person")
        git(clone, "push", "-q", self.forge.remote, f"HEAD:refs/heads/{branch}")
        return git(clone, "rev-parse", "HEAD")

    def our_comments(self, number=1):
        return [each["body"] for each in self.forge.comments(number) if each["user"]["login"] == "bot"]
