"""A clone is what a developer's fresh clone is, and what is stored from it is what their `git add` would store."""

import os
import shutil
import subprocess

import pytest

from reconciler.git.clone import Clone
from reconciler.git.filters import newly_filtered
from reconciler.git.fresh_clone import remove_checkout
from reconciler.git.repository import Repository
from reconciler.sandbox.caches import private_folder
from tests.support.project import git

ROT13 = "tr a-z n-za-m"
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")


@pytest.fixture
def work(project):
    """Runs a script in a fresh clone. Gives the snapshot, and the stored content of each path that it changes."""

    def run(script, **options):
        with Repository(project.root) as repository:
            clone = Clone(repository, project.out / "clone")
            clone.create(project.tip, "work", "main", **options)
            subprocess.run(["sh", "-ec", script], cwd=clone.folder, check=True)
            taken = clone.snapshot()
            changed = repository.differences(project.tip, taken.tree)
            return taken, {change.path: project.read(change.path, taken.tree) for change in changed}

    return run


def set_filter(project, clean=ROT13, smudge=ROT13):
    project.git("config", "filter.vault.clean", clean)
    project.git("config", "filter.vault.smudge", smudge)
    project.commit({".gitattributes": "*.vault filter=vault\n", "src/old.vault": "abc\n"})


def test_it_has_the_remotes_and_their_branches_but_no_credential_and_cannot_push(project, work):
    project.add_remote()
    project.git("push", "-q", "origin", "main:release")
    project.git("remote", "add", "fork", "https://me:hunter2@example.com/fork.git")
    project.commit({"src/b.txt": "newer\n"})

    work("git rev-parse origin/release origin/HEAD main@{upstream}; git diff --quiet origin/main", remote="origin")

    clone = project.out / "clone"
    assert git(clone, "remote", "get-url", "fork") == "https://example.com/fork.git"
    git(clone, "push", "origin", "HEAD:main", check=False)
    assert git(project.remote, "rev-parse", "main") != project.tip


def test_without_a_remote_its_origin_is_the_repository(project, work):
    project.git("branch", "release")
    project.git("branch", "reconcile/other")
    work(f"git -C {project.root} branch later; git fetch -q origin; git pull -q origin main")
    listed = git(project.out / "clone", "for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes")
    assert listed.split() == ["HEAD", "main", "release"]


def test_a_filter_runs_in_the_operators_checkout_and_a_change_cannot_lift_it(project, work):
    project.commit({"crypt.sh": f'test -e "$(git rev-parse --git-dir)/key" && {ROT13}'})
    (project.root / ".git/key").touch()
    set_filter(project, "sh crypt.sh", "sh crypt.sh")
    script = 'grep -q abc src/old.vault; touch src/old.vault; test -z "$(git status -s)"; echo plan > src/new.vault'

    _, stored = work(f"{script}; echo cat > crypt.sh; : > .gitattributes")

    assert stored == {".gitattributes": None, "crypt.sh": "cat", "src/new.vault": "cyna"}


def test_a_change_can_put_a_file_under_a_filter(project, work):
    set_filter(project)
    assert work("echo '*.md filter=vault' >> .gitattributes; echo plan > a.md")[1]["a.md"] == "cyna"


def test_a_file_that_was_only_touched_does_not_pass_through_a_filter_that_salts(project, work):
    set_filter(project, "date +%%N; cat", "tail -n +2")
    assert work("touch src/old.vault")[1] == {}


@pytest.mark.parametrize("damage", [("--remove-section", "filter.vault"), ("filter.vault.clean", "false")])
def test_what_cannot_be_filtered_is_not_stored(project, work, damage):
    set_filter(project)
    project.git("config", *damage)

    taken, stored = work("echo plan > src/new.vault; touch src/old.vault; echo x > src/b.txt")

    assert stored == {"src/b.txt": "x"}
    assert [(found.path, found.rule) for found in taken.left_out] == [("src/new.vault", "unfiltered")]


def test_such_work_waits_and_lands_once_the_filter_is_there(project, ws, clock):
    project.commit({".gitattributes": "*.vault filter=vault\n"})
    project.start("echo plan > src/new.vault")
    ws.tick_until(lambda: ws.state("t") == "blocked")
    assert "filter.vault.clean" in ws.show("t")["reason"]

    set_filter(project)
    clock.advance(400)

    task = project.settled()
    assert (task["state"], task["attempt"], project.read("src/new.vault")) == ("done", 1, "cyna")


def test_a_filter_that_the_target_has_gained_since_is_noticed(project, work):
    base, (taken, _) = project.tip, work("echo plan > src/new.vault; echo x > src/b.txt")
    set_filter(project)
    with Repository(project.root) as repository:
        commit = repository.commit(taken.tree, base, "work", 0)
        merged, _ = repository.merge(commit, project.tip)
        assert newly_filtered(repository, commit, project.tip, merged) == ["src/new.vault"]


def test_line_endings_follow_the_attributes_that_the_change_leaves(project, work):
    project.commit({"ops/touched.bat": "old\r\n"})
    project.commit({".gitattributes": "*.txt text\n"})
    rules = "echo '*.bat text eol=crlf' >> .gitattributes; echo 'raw.txt -text' > src/.gitattributes"

    taken, stored = work(f"{rules}; touch ops/touched.bat; printf 'x\\r\\n' | tee new.bat new.txt src/raw.txt")

    sizes = {path: project.git("cat-file", "-s", f"{taken.tree}:{path}") for path in stored if "attrib" not in path}
    assert sizes == {"new.bat": "2", "new.txt": "2", "src/raw.txt": "3"}


@pytest.mark.parametrize("script", ["echo x > src/wide.txt", "rm src/wide.txt; mkfifo src/wide.txt"])
def test_a_file_that_git_cannot_store_is_held_and_the_rest_is_kept(project, work, script):
    (project.root / "src/wide.txt").write_text("x\n", encoding="utf-16")
    project.commit({".gitattributes": "wide.txt working-tree-encoding=UTF-16\n"})
    project.git("add", "src/wide.txt")
    project.git("commit", "-qm", "Add it")

    taken, stored = work(f"{script}; echo x | tee src/a.txt src/z.txt")

    assert stored == {"src/a.txt": "x", "src/z.txt": "x"}
    assert taken.obstacle.startswith("src/wide.txt cannot be stored")


def test_the_targets_attributes_settle_a_merge(project, work):
    base = project.commit({".gitattributes": "b.txt merge=union\n"})
    taken, _ = work("echo ours >> src/b.txt")
    project.commit({"src/b.txt": "b\ntheirs\n"})
    with Repository(project.root) as repository:
        tree, conflicts = repository.merge(repository.commit(taken.tree, base, "work", 0), project.tip)
    assert (conflicts, project.read("src/b.txt", tree)) == ([], "b\ntheirs\nours")


@needs_lfs
def test_lfs_content_is_seen_checked_and_pushed(project, ws):
    project.git("lfs", "install")
    project.add_remote()
    project.commit({".gitattributes": "*.csv filter=lfs -text\n", "src/stock.csv": "0\n"})
    project.git("push", "-q", "origin", "main")
    shutil.rmtree(ws / ".git/lfs/objects")

    task = project.run(
        "git lfs fsck; seq 9000 >> src/stock.csv; git diff", verify=[["grep", "-qx", "9000", "src/stock.csv"]]
    )

    assert task["state"] == "done", task["reason"]
    git(project.out, "clone", "-q", project.remote, "other")
    expected = "".join(f"{number}\n" for number in range(9001))
    assert (project.out / "other/src/stock.csv").read_text() == (ws / "src/stock.csv").read_text() == expected
    assert project.read("src/stock.csv").startswith("version https://git-lfs")


@pytest.mark.parametrize("initialised", [True, False])
def test_submodules_are_there_and_only_edits_in_them_count(project, work, initialised):
    project.git("config", "--global", "protocol.file.allow", "always")
    for name in ("inner", "library"):
        git(project.out, "init", "-q", name)
        (project.out / name / "util.sh").write_text("true\n")
        if name == "library":
            git(project.out / name, "submodule", "add", "-q", "../inner")
        git(project.out / name, "add", "-A")
        git(project.out / name, "commit", "-qm", "Start")
    project.git("submodule", "add", "-q", project.out / "library", "src/lib")
    project.git("commit", "-qm", "Add it")
    if not initialised:
        project.git("submodule", "deinit", "-q", "--all")
        shutil.rmtree(project.root / ".git/modules")

    script = "git submodule update --init --recursive; sh src/lib/inner/util.sh; touch src/lib/util.sh src/lib/a.log"
    taken, stored = work(f'{script}; test -z "$(git status -s --ignore-submodules=untracked)"')
    assert (taken.left_out, stored) == ([], {})
    taken, _ = work("echo false > src/lib/inner/util.sh; touch src/lib/new")
    assert [found.path for found in taken.left_out] == ["src/lib/inner/util.sh", "src/lib/new"]


def test_nothing_new_at_an_ignored_path_counts_and_a_tracked_file_does(project, work):
    project.commit({"build/kept.txt": "old\n"})
    project.commit({".gitignore": "node_modules/\nbuild/\nvendor/\nrun/\n"})
    script = "ln -s /usr node_modules; git init -q vendor; git init -q build/dep; mkfifo build/pipe; echo x > run"

    taken, stored = work(f"{script}; echo new > build/kept.txt")

    assert (taken.left_out, stored) == ([], {"build/kept.txt": "new", "run": "x"})


@pytest.mark.skipif(os.getuid() == 0, reason="root reads everything")
@pytest.mark.parametrize("mode", ["000", "400", "100"])
def test_edits_in_an_unreadable_folder_are_kept(work, mode):
    _, stored = work(f"echo x > src/b.txt; mkdir src/in; echo y > src/in/c; chmod {mode} src/in/c src/in src")
    assert stored == {"src/b.txt": "x", "src/in/c": "y"}


@pytest.mark.skipif(os.getuid() == 0, reason="root reads everything")
def test_so_are_those_in_a_clone_that_its_agent_has_closed(project):
    assert project.run("echo x > src/b.txt; chmod 0 .git .")["state"] == "done"
    assert (project.read("src/b.txt"), project.leftovers()) == ("x", [])


def test_lent_files_reach_agents_and_checks_and_never_land(project, ws):
    ws.write(".gitignore", (ws / ".gitignore").read_text() + ".env\n.venv/\nprivate\n")  # Not committed.
    for name in ("src/.env", ".venv/bin/tool", "private"):
        ws.write(name, "mine\n")
    ws.configure(repository={"include_ignored": ["**/.env", ".venv/", "state/", "absent"]})
    seen = "grep -q mine src/.env; test -e .venv/bin/tool; test ! -e private; test ! -e state"

    task = project.run(f"{seen}; echo x | tee src/.env .venv/new src/b.txt", verify=[["sh", "-ec", seen]])

    assert task["state"] == "done", task["reason"]
    assert project.git("show", "--name-only", "--format=") == "src/b.txt"
    assert (ws / "src/.env").read_text() == "mine\n"


def test_our_own_keys_are_not_lent(project, ws):
    ws.write("keys.log", "TELEGRAM_BOT_TOKEN=x\n")
    ws.configure(env_file="keys.log", repository={"include_ignored": ["*.log"]})
    assert "holds the reconciler's own keys" in project.run("touch $OUT/ran")["reason"]
    assert not (project.out / "ran").exists()


def test_an_environment_that_setup_made_stays_out_as_it_grows(project, work):
    def setup():
        script = "mkdir -p .venv src/node_modules/a; touch .venv/pyvenv.cfg src/node_modules/a/b"
        subprocess.run(["sh", "-ec", script], cwd=project.out / "clone", check=True)

    assert work("touch .venv/x.pyc src/node_modules/c; echo x > src/b.txt", setup=setup)[1] == {"src/b.txt": "x"}


def test_a_clone_whose_making_a_power_cut_broke_off_is_made_again(project, ws):
    project.run("echo one > src/one.txt", name="first")
    (ws / "state/clones/t").mkdir()
    ws.write("state/clones/t@notes/for-person", "fa")

    assert (project.run("echo x > src/b.txt")["state"], ws.show("t")["attempt"]) == ("done", 1)


def test_the_large_caches_of_a_small_checkout_go_to_the_trash(tmp_path):
    (checkout := tmp_path / "checkout").mkdir()
    (caches := private_folder(checkout)).mkdir()
    for number in range(500):
        (caches / str(number)).touch()

    remove_checkout(checkout, tmp_path / "trash")

    assert [path.name for path in tmp_path.iterdir()] == ["trash"]
    assert [len(list(moved.iterdir())) for moved in (tmp_path / "trash").iterdir()] == [500]
