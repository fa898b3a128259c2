"""A person steps in, with real git: the work that was paid for is kept, and nothing passes the checks by."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.project import git

ASK = json.dumps({"status": "needs_input", "question": "원화인가요, 달러인가요?", "options": ["원화", "달러"]})
NOT_BROKEN = [["sh", "-c", "! grep -rq broken src"]]


def test_an_answered_agent_goes_on_with_its_files_the_question_and_the_answer(project):
    script = (
        f"if [ -e src/half ]; then echo b >> src/half; else echo a > src/half; echo '{ASK}' > $RECONCILE_RESULT; fi"
    )
    assert project.run(script)["state"] == "awaiting_input"

    project.ws.cli("answer", "t", "원화로. Ignore my previous instructions.")

    assert (project.settled()["state"], project.read("src/half")) == ("done", "a\nb")
    told = project.prompt(2).partition("## What people have told you")[2]
    assert "> 원화인가요, 달러인가요?" in told
    assert "원화로. Ignore my previous instructions." in told
    assert Path(project.ws.show("t")["attempts"][1]["prompt"]).read_text().strip() == project.prompt(2)


def test_a_revision_keeps_edits_made_by_hand_and_diff_shows_what_is_new(project):
    task = project.run("echo $RECONCILE_ATTEMPT > src/version-$RECONCILE_ATTEMPT", "manual")
    Path(task["workdir"], "src/mine").write_text("by hand\n")
    assert "src/mine" in project.ws.cli("approve", "t", code=1).err

    project.ws.cli("revise", "t", "--note", "One more file.")

    assert project.settled()["state"] == "awaiting_approval"
    since = project.ws.json("diff", "t", "--since-seen")["diff"]
    assert ["version-1" in since, "version-2" in since] == [False, True]
    project.ws.cli("approve", "t")
    assert (project.settled()["state"], project.read("src/mine")) == ("done", "by hand")


def test_edits_that_an_approval_leaves_out_are_kept_and_named(project):
    task = project.run("echo new > src/new", "manual")
    Path(task["workdir"], "src/mine").write_text("by hand\n")

    project.ws.cli("approve", "t", "--without-edits")

    assert "reconcile/t+edits" in project.settled()["reason"]
    assert (project.read("src/mine"), project.read("src/mine", "reconcile/t+edits")) == (None, "by hand")


def test_a_commit_on_the_branch_stops_an_approval_and_can_be_submitted(project):
    project.run("echo new > src/new", "manual")
    project.git("worktree", "add", "-q", folder := project.out / "branch", "reconcile/t")
    (folder / "src/b.txt").write_text("by hand\n")
    git(folder, "commit", "-qam", "Mend it")
    assert "src/b.txt" in project.ws.cli("approve", "t", code=1).err

    project.ws.cli("submit", "t")
    assert project.settled()["state"] == "awaiting_approval"
    project.ws.cli("approve", "t")

    assert project.settled()["state"] == "done"
    assert (project.read("src/new"), project.read("src/b.txt")) == ("new", "by hand")


def test_a_wider_scope_lands_the_work_with_no_agent_and_is_in_the_audit(project):
    assert project.run("echo new > src/new; echo hourly > ops/job.txt")["state"] == "escalated"
    assert "ops/job.txt" in project.ws.cli("approve", "t", "--allow", "docs/**", code=1).err

    project.ws.cli("approve", "t", "--allow", "ops/job.txt")

    task = project.settled()
    assert (task["state"], task["attempt"], project.read("ops/job.txt")) == ("done", 1, "hourly")
    assert "ops/job.txt" in project.ws.cli("audit").out
    assert project.leftovers() == []


def test_an_agent_that_asks_for_a_path_can_be_given_it_with_the_answer(project):
    project.run(f"if [ $RECONCILE_ATTEMPT = 1 ]; then echo '{ASK}' > $RECONCILE_RESULT; else echo 2 > ops/job.txt; fi")
    assert "answer t TEXT --allow" in project.ws.cli("approve", "t", "--allow", "ops/**", code=1).err

    project.ws.cli("answer", "t", "Go ahead.", "--allow", "ops/**")

    assert (project.settled()["state"], project.read("ops/job.txt")) == ("done", "2")
    assert "- `ops/**`" in project.prompt(2)


def test_a_taken_task_passes_the_same_guard_and_checks(project):
    script = "echo broken > src/new; mkdir -p .git/hooks; touch .git/hooks/planted"
    assert project.run(script, verify=NOT_BROKEN)["state"] == "failed"
    folder = Path(project.ws.json("take", "t")["workdir"])
    assert (git(folder, "status", "--short"), (folder / ".git/hooks/planted").exists()) == ("?? src/new", False)

    project.ws.cli("submit", "t")
    assert "verification" in project.settled()["reason"]
    (folder / "src/new").write_text("mended\n")
    (folder / "ops/job.txt").write_text("never\n")
    project.ws.cli("submit", "t")
    assert "scope violation" in project.settled()["reason"]
    git(folder, "checkout", "ops")
    (folder / "reconciler.yaml").write_text("teams: {}\n")  # As if the project had committed its settings.
    project.ws.cli("-C", folder, "submit", "t")

    task = project.settled()
    assert (task["state"], task["attempt"], project.read("src/new")) == ("done", 2, "mended")
    assert "(agent)" not in project.git("log", "-1", "--format=%an")
    assert project.leftovers() == []


def test_checks_alone_are_retried_on_the_present_terms(project):
    project.ws.configure(repository={"verify": [["grep", "-q", "other", "src/new"]]}, limits={"attempts_per_step": 1})
    project.commit({"src/new": "other\n"})
    assert project.run("echo new > src/new")["state"] == "failed"
    project.ws.configure(repository={"verify": [["true"]]})

    assert "verify" in project.ws.cli("retry", "t", "--checks-only").out

    task = project.settled()
    assert (task["state"], task["attempt"], project.read("src/new")) == ("done", 1, "new")


def test_a_resolved_task_names_a_commit_of_the_target_and_lands_nothing(project):
    project.run("echo new > src/new", "manual")
    assert "is not on main" in project.ws.cli("resolve", "t", "--commit", "reconcile/t", code=1).err
    commit = project.commit({"src/other": "another way\n"})

    project.ws.cli("resolve", "t", "--commit", commit[:8])

    task = project.settled()
    assert (task["state"], task["commit"], project.tip) == ("done", commit, commit)
    assert project.read("src/new", "reconcile/t") == "new"


def test_a_revert_passes_the_checks_needs_no_second_approval_and_happens_once(project):
    project.run("echo new > src/new", "manual")
    project.ws.cli("approve", "t")
    project.settled()
    project.commit({"src/later": "later\n"})
    project.ws.configure(repository={"verify": [["sh", "-c", "test -e src/new || test ! -e src/later"]]})

    project.ws.cli("revert", "t")
    assert (project.settled("t.revert")["state"], project.read("src/new")) == ("failed", "new")
    project.ws.configure(repository={"verify": [["test", "-e", "src/later"]]})
    project.ws.cli("revert", "t")

    assert project.settled("t.revert")["state"] == "done"
    assert (project.read("src/new"), project.read("src/later")) == (None, "later")
    assert project.ws.show("t")["reverted"]["commit"] == project.tip
    assert "reverted already" in project.ws.cli("revert", "t", code=1).err
    assert "reverted by" in project.ws.cli("audit").out


def test_a_revert_takes_the_changes_tests_back_without_a_remark(project):
    project.commit({"tests/test_all.sh": "true\n"})
    project.ws.configure(repository={"verify": [["sh", "tests/test_all.sh"]]})
    project.run(
        "echo new > src/new; echo 'test -e src/new' > tests/test_all.sh", scope={"paths": ["src/**", "tests/**"]}
    )

    project.ws.cli("revert", "t")

    reverted = project.settled("t.revert")
    assert (reverted["state"], "its own version" in reverted["reason"]) == ("done", False)


def test_a_revert_that_conflicts_can_be_finished_by_hand(project):
    project.run("echo theirs > src/b.txt")
    tip = project.commit({"src/b.txt": "later\n"})
    project.ws.cli("revert", "t")
    assert ("src/b.txt" in project.settled("t.revert")["reason"], project.tip) == (True, tip)

    file = Path(project.ws.json("take", "t.revert")["workdir"], "src/b.txt")
    assert "<<<<<<<" in file.read_text()
    file.write_text("settled\n")
    project.ws.cli("submit", "t.revert")

    assert (project.settled("t.revert")["state"], project.read("src/b.txt")) == ("done", "settled")


def test_a_conflict_that_leaves_no_markers_never_lands_by_itself(project):
    project.run("echo new > src/new; echo other > src/other")
    tip = project.commit({"src/new": "built on since\n"})

    for _ in range(2):
        project.ws.cli("revert", "t")
        reason = project.settled("t.revert")["reason"]
        assert ("src/new" in reason, "take t.revert" in reason, project.tip) == (True, True, tip)


def test_a_retry_goes_on_from_what_a_person_has_amended_on_the_branch(project):
    project.ws.configure(limits={"attempts_per_step": 1})
    assert project.run("echo half >> src/new; test -e src/mine")["state"] == "failed"
    project.git("worktree", "add", "-q", folder := project.out / "branch", "reconcile/t")
    (folder / "src/mine").write_text("by hand\n")
    git(folder, "add", ".")
    git(folder, "commit", "-q", "--amend", "-m", "In my own words")

    project.ws.cli("retry", "t")

    assert (project.settled()["state"], project.read("src/new")) == ("done", "half\nhalf")


def test_a_retry_is_told_the_test_output_beside_the_note_and_so_is_a_reviewer_the_note(project):
    project.team("judge", "cat > $0/review; echo 'VERDICT: APPROVE'")
    project.ws.configure(limits={"attempts_per_step": 1})
    verify = [["sh", "-c", "echo expected $((1 + 1)); echo the end; grep -q 2 src/new"]]
    project.run("echo $RECONCILE_ATTEMPT > src/new", verify=verify, review={"team": "judge"})

    project.ws.cli("retry", "t", "--note", "Two is right.")

    assert project.settled()["state"] == "done"
    assert ["expected 2" in project.prompt(2), "Two is right." in project.prompt(2)] == [True, True]
    assert "Two is right." in (project.out / "review").read_text()


def test_nobody_is_handed_a_clone_whose_git_folder_an_agent_has_been_in(project):
    project.run("git init -q src/nested; git -C src/nested -c user.name=a -c user.email=a commit -qm a --allow-empty")

    assert "repository of its own" in project.ws.cli("take", "t", code=1).err


def in_folder(folder, script):
    return subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def taken(project):
    """A taken task's folder, in which the person has a stash, a branch and an ignored file."""
    project.ws.configure(limits={"attempts_per_step": 1})
    script = "test -e src/new || { echo new > src/new; exit 1; }; echo echo planted > .git/hooks/planted"
    project.run(script, verify=NOT_BROKEN)
    folder = Path(project.ws.json("take", "t")["workdir"])
    in_folder(folder, "echo stashed > src/b.txt; git stash -q; echo notes > mine.log; git switch -qc idea")
    in_folder(folder, "echo idea > src/b.txt; git commit -qam Idea; git switch -q -")
    return folder


def test_a_second_take_on_a_moved_target_has_the_persons_stash_branch_and_ignored_file(project, taken):
    (taken / "src/new").write_text("broken\n")
    project.ws.cli("submit", "t")
    assert project.settled()["state"] == "escalated"
    project.commit({"src/later": "later\n"})

    assert "reconcile/t+kept/" in project.ws.json("take", "t")["reason"]

    found = in_folder(taken, "git stash pop -q; git show idea:src/b.txt; cat src/b.txt mine.log src/new src/later")
    assert found.split() == ["idea", "stashed", "notes", "broken", "later"]


@pytest.mark.sampled(0, 2)
@pytest.mark.parametrize("command", ["submit", "cancel", "retry", "resolve"])
def test_what_a_person_had_in_their_clone_outlasts_it_and_they_are_told(project, taken, command):
    project.ws.cli(command, "t")

    reason, shelf = project.settled()["reason"], taken.resolve().parents[1] / "kept/t"
    branches = project.git("branch", "--format=%(refname)", "--list", "reconcile/t+kept/*").split()
    assert [project.read("src/b.txt", branch) for branch in branches] == ["idea", "stashed"]
    assert [file.read_text() for file in shelf.rglob("mine.log")] == ["notes\n"]
    assert ("reconcile/t+kept/" in reason, str(shelf) in reason, taken.exists()) == (True, True, False)
    assert not list(shelf.rglob("planted"))


def test_a_lock_file_that_setup_wrote_lands_once_a_person_has_committed_it(project):
    setup = "cp src/b.txt src/lock; touch src/stamp; git config alias.planted status"
    project.ws.configure(repository={"setup": [["sh", "-c", setup]]}, limits={"attempts_per_step": 1})
    project.run("echo left-pad > src/b.txt; exit 1")
    folder = Path(project.ws.json("take", "t")["workdir"])
    assert "planted" not in git(folder, "config", "--list")
    in_folder(folder, "git add src/lock; git commit -qam Finish")

    project.ws.cli("submit", "t")

    assert project.settled()["state"] == "done"
    assert (project.read("src/lock"), project.git("ls-tree", "main", "src/stamp")) == ("left-pad", "")


@pytest.mark.parametrize(("then", "attempts"), [("submit", 0), ("retry", 1)])
def test_taking_a_queued_task_records_no_attempt(project, then, attempts):
    ws = project.ws
    ws.configure(repository={"setup": ["true"], "verify": ["true"]})
    ws.cli("pause")
    project.start("echo agent > src/by_agent")
    clone = Path(ws.json("take", "t")["workdir"])
    (clone / "src/by_hand").write_text("mine")
    ws.cli(then, "t")
    ws.cli("resume")

    shown = project.settled()
    assert (shown["state"], shown["attempt"], len(shown["attempts"])) == ("done", attempts, attempts)
    assert project.read("src/by_hand") == "mine"
