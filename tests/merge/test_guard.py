import os
import re
import tracemalloc

import pytest

from reconciler.config.compiled import Scope, TaskSpec
from reconciler.config.terms import present_terms
from reconciler.engine.reconciler import Reconciler
from reconciler.git.clone import Clone
from reconciler.git.repository import Repository
from reconciler.git.risk import added_lines
from reconciler.merge.handlers import guard
from reconciler.merge.model.change import Change
from reconciler.merge.model.work import work_of
from reconciler.tasks.model.view import TaskView
from tests.support.project import git

KEY = "AKIA" + "Q7" * 8


@pytest.fixture
def judged(project):
    """Runs a script in a clone, and gives the violations and the changed paths."""

    def judge(script, paths=("src/**",), setup=None):
        scope = Scope(paths=paths, forbidden_paths=("src/legal",), merge_policy="auto")
        with Reconciler(project.root) as reconciler, Repository(project.root) as repository:
            spec, terms = TaskSpec(timeout_s=60, scope=scope), present_terms(reconciler.spec.settings)
            task = TaskView(id="t", team="dev", budget="t", spec=spec, terms=terms, change=Change(id="t"))
            clone = Clone(repository, project.out / "clone")

            def run(text):
                assert os.spawnlp(os.P_WAIT, "env", "env", "-C", clone.folder, "sh", "-ec", text) == 0

            clone.create(project.tip, "work", "main", setup=setup and (lambda: run(setup)))
            run(script)
            taken = clone.snapshot()
            rules = guard.judge(reconciler.context, repository, work_of(task), project.tip, taken.tree)
            changed = [change.path for change in repository.differences(project.tip, taken.tree)]
            return rules | {found.path: found.rule for found in taken.left_out}, changed

    return judge


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("rm ops/job.txt", {"ops/job.txt": "paths"}),
        ("git mv ops/job.txt src/job.txt; git commit -qm moved", {"ops/job.txt": "paths"}),
        ("git update-index --assume-unchanged ops/job.txt; echo x > ops/job.txt", {"ops/job.txt": "paths"}),
        ("git update-index --skip-worktree ops/job.txt; echo x > ops/job.txt", {"ops/job.txt": "paths"}),
        (
            "touch -r ops/job.txt .git/t; echo NIGHTLY > ops/job.txt; touch -r .git/t ops/job.txt",
            {"ops/job.txt": "paths"},
        ),
        ("echo new >> .git/info/exclude; touch ops/new", {"ops/new": "paths"}),
        ("mkdir src/legal; touch src/legal/x; echo legal > src/.gitignore", {"src/legal/x": "forbidden_paths"}),
        ("chmod +x ops/job.txt", {"ops/job.txt": "paths"}),
        ("rm -r ops; ln -s src ops", {"ops": "paths", "ops/job.txt": "paths"}),
        ("touch ':(top)x' 'ops/a\nb'", {":(top)x": "paths", "ops/a\nb": "paths"}),
        ("ln -s /etc/hostname src/link", {"src/link": "symlink"}),
        ("ln -s ../.git/config src/link", {"src/link": "symlink"}),
        ("ln -s .. src/up; ln -s up/.. src/out", {"src/out": "symlink"}),
        ("git init -q src/inner; touch src/inner/x", {"src/inner": "nested_repository"}),
        (f"echo key={KEY} >> src/a.txt", {"src/a.txt": "secret"}),
        (f"echo {KEY} | iconv -t UTF-16 > src/wide.txt", {"src/wide.txt": "secret"}),
    ],
)
def test_violations(judged, script, expected):
    assert judged(script)[0] == expected


@pytest.mark.parametrize(
    ("script", "changed"),
    [
        ("rm -rf .git; echo x > src/a.txt", ["src/a.txt"]),
        ("touch ops/job.txt ops/run.log", []),
        ("ln -s ../ops/job.txt src/link", ["src/link"]),
        ("rm src/b.txt; mkdir src/b.txt; touch src/b.txt/c", ["src/b.txt", "src/b.txt/c"]),
        ("rm -r src; mkdir -p src; touch \"src/$(printf '\\377')\"", ["src/a.txt", "src/b.txt", "src/\udcff"]),
        ("mkdir .cache; echo '*' > .cache/.gitignore; touch .cache/CACHEDIR.TAG .cache/x", []),
        ("touch ops/gone; git add -A; git commit -qm x; rm ops/gone", []),
    ],
)
def test_what_passes(judged, script, changed):
    assert judged(script) == ({}, changed)


def test_nothing_that_the_agent_configures_is_run(judged, project):
    ran = project.out / "ran"
    planted = f"git config filter.x.clean 'touch {ran}'; git config core.fsmonitor 'touch {ran}'"
    script = f"{planted}; echo '* filter=x' > src/.gitattributes; echo x > src/a.txt"

    assert judged(script) == ({}, ["src/.gitattributes", "src/a.txt"])
    assert not ran.exists()


def test_an_old_secret_may_be_moved_or_edited_around(judged, project):
    project.commit({"src/one.txt": f"{KEY}\n", "src/two.txt": f"x\n{KEY}\n"})
    assert judged("mv src/one.txt src/moved.txt; echo more >> src/two.txt")[0] == {}


def test_a_file_of_very_many_lines_is_compared_in_little_memory():
    before, after = b"old\n" * 50_000, b"x\n" * 300_000 + b"old\n" * 50_000 + b"last"
    tracemalloc.start()
    added = added_lines(before, after)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert added == b"x\n" * 300_000 + b"last"
    assert peak < 10 * len(after)


def test_no_scope_reaches_the_reconcilers_own_state(judged, project):
    project.commit({".gitignore": ""})
    found, _ = judged("mkdir -p state/gates; touch state/gates/x.approved", paths=("**",))
    assert found == {"state/gates/x.approved": "workspace_state"}


def test_what_setup_leaves_is_not_the_agents_work_until_it_is_changed(judged):
    assert judged("echo x >> two", setup="touch one two; rm ops/job.txt") == ({"two": "paths"}, ["two"])


def test_an_edit_in_a_submodule(judged, project):
    project.git("update-index", "--add", "--cacheinfo", f"160000,{project.tip},src/lib")
    project.git("commit", "-m", "submodule")
    assert judged("true") == ({}, [])
    assert judged("touch src/lib/x")[0] == {"src/lib/x": "submodule"}


def test_a_violation_escalates_and_a_retry_leaves_it_out(project, ws):
    before = project.tip
    project.start_held("[ $RECONCILE_ATTEMPT = 2 ] || { rm ops/job.txt; echo good > src/good.txt; }")
    (ws / "memory/capabilities/t.json").unlink()
    ws.write("memory/capabilities/t.json", '{"allowed_resources": {"paths": ["**"]}}')
    project.task_file("t", "true", scope={"paths": ["**"]})
    expected = [{"path": "ops/job.txt", "rule": "paths"}]
    assert ws.json("scope-check", "t", code=1)["violations"] == expected

    task = project.release()

    assert (task["state"], task["branch"], project.tip, project.leftovers()) == ("escalated", "reconcile/t", before, [])
    assert ws.events() == ["t.collector_result.json", "t.escalate", "t.scope-violation.json"]
    assert ws.read_json("memory/events/t.scope-violation.json")["violations"] == expected
    assert ws.json("scope-check", "t", code=1)["violations"] == expected
    assert project.read("src/good.txt", "reconcile/t") == "good"
    listed = ws.write("../paths", '\ufeffsrc/a.txt\r\n"src/\\355\\225\\234"\r\n\r\nsrc/../ops/job.txt\r\n')
    assert ws.json("scope-check", "t", listed, code=1)["violations"] == expected

    ws.cli("retry", "t")

    assert project.settled()["state"] == "done"
    assert (project.read("src/good.txt"), project.read("ops/job.txt")) == ("good", "nightly")


def test_a_forbidden_path_reached_through_a_rename_on_the_target(project, ws):
    project.start_held("echo h >> src/a.txt")
    git(project.root, "mv", "src/a.txt", "ops/a.txt")
    project.git("commit", "-m", "moved")

    assert project.release()["state"] == "escalated"
    assert ws.json("scope-check", "t", code=1)["violations"] == [{"path": "ops/a.txt", "rule": "paths"}]
    assert project.landings() == []


def test_korean_names_in_the_c_locale(project, ws):
    task = project.task_file("t", "echo 값 > src/설정.txt", scope={"paths": ["src/설*"]})
    process = ws.spawn("dispatch", task, "--team", "dev", "--wait", env=os.environ | {"LC_ALL": "C"})
    assert process.wait() == 0, process.stderr.read()
    assert project.read("src/설정.txt") == "값"


def test_a_person_can_waive_a_made_up_key(project, ws):
    task = project.run(f"printf '%s%s' {KEY[:9]} {KEY[9:]} > src/fixture.txt")
    assert task["state"] == "escalated"
    assert KEY not in task["reason"] + ws.cli("diff", "t").out + (ws / "state/ledger.jsonl").read_text()

    ws.cli("retry", "t", "--waive", re.search(r"--waive (\S+)=REASON", task["reason"])[1] + "=made up")

    assert (project.settled()["state"], project.read("src/fixture.txt")) == ("done", KEY)
