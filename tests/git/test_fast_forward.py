import pytest

from reconciler.git.command import GitFailed, GitKilled
from reconciler.git.fast_forward import advance
from reconciler.git.repository import Repository
from tests.support.project import git


@pytest.fixture
def change(project):
    """Makes a child of the tip that is on no branch, and gives a function that lands it."""

    def make(files, removed=()):
        old = project.tip
        for name in removed:
            project.git("rm", "-r", name)
        new = project.commit(files)
        project.git("reset", "--hard", old)

        def land():
            with Repository(project.root) as repository:
                return advance(repository, "main", old, new)

        return old, new, land

    return make


@pytest.mark.parametrize(
    ("added", "removed", "theirs"),
    [
        ("src/new.txt", (), "src/new.txt"),
        ("src/new/x.txt", (), "src/new"),
        ("src/new", (), "src/new/run.log"),
        ("ops", ("ops",), "ops/run.log"),
        ("src/c.txt", ("src/b.txt",), "src/b.txt"),
    ],
)
def test_ignored_and_edited_files_are_never_overwritten(project, ws, change, added, removed, theirs):
    old, _, land = change({added: "ours\n"}, removed)
    ws.write(".git/info/exclude", "new*\n")
    ws.write(theirs, "theirs\n")

    assert theirs in land().text
    assert (project.tip, (ws / theirs).read_text()) == (old, "theirs\n")
    assert not list((ws / ".git").rglob("*.lock"))


def test_another_checked_out_branch_is_left_alone_and_a_linked_worktree_is_brought_along(project, ws, change):
    old, new, land = change({"src/b.txt": "new\n"})
    project.git("switch", "-c", "topic")
    project.git("worktree", "add", project.out / "linked", "main")
    project.git("tag", "main", old)

    assert land() is None
    assert (project.tip, project.git("rev-parse", "HEAD"), (ws / "src/b.txt").read_text()) == (new, old, "b\n")
    assert (project.out / "linked/src/b.txt").read_text() == "new\n"
    assert git(project.out / "linked", "status", "--porcelain") == ""


def test_a_branch_that_is_being_rebased_waits(project, change):
    project.commit({"src/b.txt": "second\n"})
    old, _, land = change({"src/b.txt": "new\n"})
    project.git("rebase", "--exec", "false", "HEAD^", check=False)

    assert "rebased" in land().text
    assert project.tip == old


@pytest.mark.parametrize("edited_since", [False, True])
def test_a_checkout_that_was_killed_half_way_is_taken_up(project, ws, change, edited_since):
    old, new, land = change({"src/a.txt": "whole\n", "src/b.txt": "cut off\n", "src/c.txt": "added\n"})
    wreck = {"src/a.txt": "whole\n", "src/b.txt": "mine\n" if edited_since else "cut", "src/c.txt": ""}
    wreck |= {".git/reconcile-index.lock": "DIRC", ".git/HEAD.lock": "", ".git/refs/heads/main.lock": f"{new}\n"}
    for name, content in (wreck | {".git/reconcile-landing": f"{old} {new} writing"}).items():
        ws.write(name, content)
    (ws / ".git/index.lock").symlink_to("reconcile-index")

    obstacle = land()

    assert (bool(obstacle), project.tip) == (edited_since, old if edited_since else new)
    assert project.git("status", "--porcelain") == ("M src/b.txt" if edited_since else "")
    assert (ws / "src/b.txt").read_text() == ("mine\n" if edited_since else "cut off\n")


@pytest.mark.parametrize("dying", ["exit 1", "kill -9 $PPID"])
def test_a_git_that_breaks_off_leaves_the_checkout_as_it_was(project, ws, change, dying):
    old, new, land = change({"src/a.txt": "whole\n", "src/c.txt": "added\n", "src/z.txt": "last\n"}, ["src/b.txt"])
    ws.write(".git/info/attributes", "z.txt filter=dying\n")
    for name, value in (("smudge", dying), ("clean", "cat"), ("required", "true")):
        project.git("config", f"filter.dying.{name}", value)

    with pytest.raises((GitFailed, GitKilled), match="read-tree"):
        land()

    assert (project.tip, project.git("status", "--porcelain")) == (old, "")
    assert not list((ws / ".git").rglob("*.lock"))
    project.git("config", "filter.dying.smudge", "cat")
    assert (land(), project.tip, project.git("status", "--porcelain")) == (None, new, "")


@pytest.mark.parametrize("lock", ["index.lock", "HEAD.lock", "refs/heads/main.lock"])
def test_a_lock_of_another_git_is_respected(project, ws, change, lock):
    old, _, land = change({"src/b.txt": "b\nand more\n"})
    ws.write(f".git/{lock}", "")

    for _ in range(2):
        with pytest.raises(GitFailed, match=lock):
            land()

    assert (project.tip, (ws / "src/b.txt").read_text(), (ws / ".git" / lock).exists()) == (old, "b\n", True)
