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


def merge(clone, style):
    git(clone, "fetch")
    git(clone, "checkout", "-B", "main", "origin/main")
    if style == "rebase":
        commits = git(clone, "rev-list", "--reverse", "--no-merges", f"main..origin/{_BRANCH}").split()
        git(clone, "cherry-pick", *commits)
    else:
        git(clone, "merge", f"--{style}", f"origin/{_BRANCH}")
        git(clone, "commit", "-m", "Squashed", check=False)
    git(clone, "push", "origin", "main")


@pytest.mark.parametrize("style", ["no-ff", "rebase", "squash"])
def test_a_revised_pull_request_is_reverted_whole_and_only_our_own_branch_goes(project, ws, theirs, style):
    git(theirs, "switch", "main")
    push(theirs, "src/b.txt", "moved\n")
    revise(project)
    if style == "rebase":
        git(theirs, "switch", _BRANCH)
        git(theirs, "pull")
        push(theirs, "src/added.txt", "theirs\n")
    merge(theirs, style)
    ws.tick_until(lambda: ws.state("t") == "done")
    assert bool(git(project.remote, "branch", "--list", _BRANCH)) == (style == "rebase")
    assert "revision was dropped" not in ws.show("t")["reason"]
    assert [path in ws.cli("diff", "t").out for path in ("src/new.txt", "src/b.txt")] == [True, False]

    ws.cli("revert", "t")

    assert project.settled("t.revert")["state"] == "awaiting_merge"
    assert (
        git(
            project.remote,
            "diff",
            "--name-only",
            project.git("rev-list", "--max-parents=0", "main"),
            "reconcile/t.revert",
        )
        == "src/b.txt"
    )


def test_a_revision_that_the_merge_has_missed_keeps_its_branch(project, ws, theirs):
    revise(project)
    git(theirs, "commit", "--amend", "--no-edit")  # A squash of the first version.
    git(theirs, "push", "origin", "HEAD:main")

    ws.tick_until(lambda: ws.state("t") == "done")

    assert git(project.remote, "show", f"{_BRANCH}:src/new.txt") == "1\n2"
    assert "revision was dropped" in ws.show("t")["reason"]
    assert "\n+2\n" not in ws.cli("diff", "t").out


@pytest.mark.parametrize("command", [("submit", "t"), ("retry", "t", "--checks-only")])
def test_work_with_no_agent_waits_for_a_remote_that_is_down(project, ws, clock, theirs, command):
    ws.cli("take" if command[0] == "submit" else "cancel", "t")
    project.settled()
    away = project.remote.rename(project.out / "away")

    ws.cli(*command)
    for _ in range(2):
        clock.advance(10)
        assert project.settled()["state"] in ("gathering", "blocked")
    assert "does not appear to be a git repository" in ws.show("t")["reason"]
    assert sum("goes on by itself" in notice["text"] for notice in ws.notices("problem")) == 1

    away.rename(project.remote)
    clock.advance(300)
    assert (project.settled()["state"], ws.show("t")["attempt"]) == ("awaiting_merge", 1)
