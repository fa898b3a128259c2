"""A pull request that only git can see: revisions, people's commits, and a branch that goes."""

import pytest

from tests.support.project import git

_BRANCH = "reconcile/t"


@pytest.fixture
def theirs(project, ws):
    """A person's clone, on the branch of an open pull request."""
    project.add_remote()
    said = "echo $0 >> trace; echo https://forge.example/o/r/pull/7"
    ws.configure(repository={"pr_command": ["sh", "-c", said, "{{ task.branch }}"]})
    work = "echo $RECONCILE_ATTEMPT >> src/new.txt; [ ! -e $OUT/more ] || . $OUT/more"
    assert project.run(work, "pr")["pull_request"] == {"url": "https://forge.example/o/r/pull/7", "state": "open"}
    git(project.out, "clone", "-q", "-b", _BRANCH, project.remote, "theirs")
    return project.out / "theirs"


def push(clone, path, text, *options):
    (clone / path).write_text(text)
    git(clone, "add", path)
    git(clone, "commit", "-m", "by a person", *options)
    git(clone, "push", "-f")
    return git(clone, "rev-parse", "HEAD")


def revise(project):
    project.ws.cli("revise", "t", "--note", "Once more")
    return project.settled()


def test_a_revision_goes_on_top_of_peoples_commits_and_the_moved_target(project, ws, theirs):
    added = push(theirs, "ops/job.txt", "outside the agent's scope\n")
    git(theirs, "switch", "main")
    moved = push(theirs, "src/b.txt", "moved\n")

    assert revise(project)["state"] == "awaiting_merge"

    assert git(project.remote, "rev-list", added, moved, f"^{_BRANCH}") == ""
    assert git(project.remote, "diff", "--name-only", f"{_BRANCH}^", _BRANCH) == "src/new.txt"
    assert ws.lines() == [_BRANCH]
    git(project.remote, "update-ref", "refs/heads/main", _BRANCH)
    ws.tick_until(lambda: ws.state("t") == "done")
    assert ws.cli("audit", code=None).code == 0


def test_a_revision_resolves_a_conflict_with_the_target(project, theirs):
    first = git(theirs, "rev-parse", "HEAD")
    git(theirs, "switch", "main")
    moved = push(theirs, "src/new.txt", "theirs\n")
    (project.out / "more").write_text("cp src/new.txt $OUT/seen; echo both > src/new.txt")

    assert revise(project)["state"] == "awaiting_merge"

    assert "<<<<<<<" in (project.out / "seen").read_text()
    assert git(project.remote, "rev-list", first, moved, f"^{_BRANCH}") == ""
    assert git(project.remote, "show", f"{_BRANCH}:src/new.txt") == "both"


def test_a_revision_outside_the_scope_is_not_pushed(project, theirs):
    added = push(theirs, "ops/job.txt", "theirs\n")
    (project.out / "more").write_text("echo ours > ops/job.txt")

    assert revise(project)["state"] != "awaiting_merge"
    assert git(project.remote, "rev-parse", _BRANCH) == added


def test_a_branch_that_goes_without_a_merge_asks_a_person(project, ws, theirs):
    git(theirs, "push", "origin", f":{_BRANCH}")

    ws.tick_until(lambda: ws.state("t") == "escalated")

    assert "has gone" in ws.show("t")["reason"]
    ws.cli("retry", "t", "--checks-only")
    assert (project.settled()["state"], ws.lines()) == ("awaiting_merge", [_BRANCH] * 2)
