import hashlib

import msgspec
import pytest

from reconciler.checks.model.evidence import Comparison, Diffstat, clearance_of
from reconciler.config.settings import TieredRules
from reconciler.config.settings_repository import Tiered
from reconciler.git import risk
from tests.support.project import git
from tests.support.workspace import eventually, is_alive


@pytest.mark.parametrize(
    ("path", "figures", "rule"),
    [
        ("src/a.py", {"added": 400}, None),
        ("src/a.py", {"added": 401}, "max_lines"),
        ("src/a.py", {"removed": 101}, "max_removed_lines"),
        ("src/a.py", {"files": 21}, "max_files"),
        ("src/a.py", {"deleted_files": 1}, "max_deleted_files"),
        ("src/a.png", {"binary_files": 1}, "max_binary_files"),
        (".github/workflows/ci.yml", {}, "protected_paths"),
        ("web/package.json", {}, "protected_paths"),
        ("CLAUDE.md", {}, "protected_paths"),
        ("db/1.sql", {}, "also_protected"),
    ],
)
def test_tiered_names_its_rule(path, figures, rule):
    rules = msgspec.convert(Tiered(also_protected=["db/"]).model_dump(), TieredRules)
    protected = risk.first_protected(rules, [path])
    comparison = Comparison(tree="", diffstat=Diffstat(**figures), protected=protected, may_hold_a_test=True)
    clearance = clearance_of("tiered", rules, comparison, is_checked=True, is_revert=False, has_exam=False)
    assert clearance.asks == bool(rule)
    assert (f"rule {rule}:" if rule else "within every limit") in clearance.rule


def test_tiered_lands_a_small_change_and_asks_about_a_deletion(project, ws):
    ws.configure(repository={"verify": [["true"]], "tiered": {"min_evidence": "passing"}})
    assert project.run("echo x >> src/a.txt", "tiered", "small")["state"] == "done"
    task = project.run("rm src/b.txt", "tiered")
    assert task["state"] == "awaiting_approval"
    assert "max_deleted_files" in task["reason"]

    ws.cli("reject", "t", "--note", "keep it")

    assert project.settled()["state"] == "failed"
    assert (project.read("src/b.txt"), project.read("src/b.txt", "reconcile/t")) == ("b", None)
    assert (project.git("branch", "--list", "reconcile/t"), project.leftovers()) == ("reconcile/t", [])


def test_a_pipeline_passes_on_branch_and_commit_and_points_out_overlaps(project, ws):
    def writing(name, policy):
        allowed = {"paths": ["src/**"], "merge_policy": policy}
        return {"id": name, "target_team": "script", "run": ["touch", f"src/{name}"], "allowed_resources": allowed}

    told = [
        "sh",
        "-c",
        'echo "$@" > trace',
        "-",
        "{{ steps.a.branch }}",
        "{{ steps.a.commit }}",
        "{{ steps.b.commit }}",
    ]
    last = {"id": "c", "target_team": "script", "depends_on": ["a", "b"], "run": told}
    ws.pipeline(writing("a", "none"), writing("b", "auto"), last)
    before = ws.snapshot()
    rehearsed = ws.cli("run", "p", "--dry-run").out
    assert ws.snapshot() == before
    assert all(word in rehearsed for word in ("overlaps that of p-1.b", "landing", "succeeded"))

    ws.cli("run", "p", "--wait")

    assert ws.lines() == [f"reconcile/p-1.a {project.git('rev-parse', 'reconcile/p-1.a')} {project.tip}"]
    assert project.landings() == ["p-1.b"]


def test_a_remote_is_fetched_before_and_pushed_to(project, ws):
    project.add_remote()
    project.start_held("echo new > src/new.txt")
    theirs = project.commit({"src/b.txt": "theirs\n"})
    project.git("push", "origin", "main")
    project.git("reset", "--hard", "HEAD^")
    project.remote.rename(project.out / "away")
    assert project.release()["state"] == "blocked"

    (project.out / "away").rename(project.remote)
    ws.tick_until(lambda: ws.state("t") == "done")

    assert git(project.remote, "rev-parse", "main", "main^").split() == [ws.show("t")["commit"], theirs]
    assert (ws / "src/new.txt").exists()


def test_a_pull_request_is_opened_once_and_done_when_it_is_squashed(project, ws):
    project.add_remote()
    ws.configure(repository={"pr_command": ["sh", "-c", "echo $0 >> trace", "{{ task.branch }}"]})
    assert project.run("echo new > src/new.txt", "pr")["state"] == "awaiting_merge"
    forge = project.out / "forge"
    git(project.out, "clone", project.remote, forge)
    git(forge, "merge", "--squash", "origin/reconcile/t")
    git(forge, "commit", "-m", "squashed")
    (forge / "src/new.txt").write_text("changed later\n")
    git(forge, "commit", "-am", "later")
    git(forge, "push")

    ws.tick_until(lambda: ws.state("t") == "done")

    assert (ws.lines(), ws.show("t")["commit"]) == (["reconcile/t"], git(forge, "rev-parse", "HEAD^"))


@pytest.mark.parametrize(
    "rejection",
    [
        """echo '{"status": "failed", "summary": "add a line"}' > $RECONCILE_RESULT""",
        "echo add a line; echo 'Verdict: reject'",
    ],
)
def test_a_rejection_goes_back_to_the_author(project, ws, rejection):
    project.team("judge", f"cat > $0/review; touch src/judge.txt; grep -q 2 src/n.txt || {{ {rejection}; }}")

    task = project.run("echo $RECONCILE_ATTEMPT >> src/n.txt", review={"team": "judge"})

    assert (task["state"], project.read("src/n.txt"), project.read("src/judge.txt")) == ("done", "1\n2", None)
    assert "add a line" in project.prompt(2)
    assert all(text in (project.out / "review").read_text() for text in ("Work on t", "+2"))
    assert [ws.show(f"t.review-{number}")["attempt"] for number in (1, 2)] == [1, 1]
    assert (ws.events(), project.leftovers()) == (["t.collector_result.json", "t.done"], [])


@pytest.mark.parametrize(
    ("script", "state"),
    [
        ("echo VERDICT: REJECT", "failed"),
        ("exit 3", "escalated"),
        ("echo VERDICT: APPROVE; echo VERDICT: REJECT", "awaiting_approval"),
    ],
)
def test_nothing_lands_without_a_clear_review(project, ws, script, state):
    ws.configure(limits={"attempts_per_step": 1})
    project.team("judge", script)
    assert project.run("touch src/n.txt", review={"team": "judge", "rounds": 1})["state"] == state
    assert project.landings() == []


@pytest.mark.parametrize("during", ["starting", "running", "verifying", "reviewing"])
def test_a_cancel_ends_what_runs_and_keeps_the_work(project, ws, during):
    pid = project.out / "pid"
    hang = {during: f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 600"}
    project.team("judge", hang.get("reviewing", "true"))
    if during == "starting":
        ws.configure(repository={"setup": [["sh", "-c", hang[during]]]})
    verify = [["sh", "-c", hang[during]]] if during == "verifying" else []
    script = f"echo w > src/w.txt; {hang.get('running', 'true')}"
    file = project.task_file("t", script, verify=verify, review={"team": "judge"})
    waiting = ws.spawn("dispatch", file, "--team", "dev", "--wait")
    eventually(pid.exists)

    ws.cli("cancel", "t")

    assert (waiting.wait(), ws.state("t"), is_alive(int(pid.read_text()))) == (1, "cancelled", False)
    assert project.read("src/w.txt", "reconcile/t") == (None if during == "starting" else "w")
    assert (project.landings(), project.leftovers()) == ([], [])


def test_pins_must_match_at_the_start_and_at_landing(project, ws):
    pins = {"ops/job.txt": hashlib.sha256(b"nightly\n").hexdigest()}
    project.start_held("touch src/n.txt", pins=pins)
    project.commit({"ops/job.txt": "hourly\n"})

    late, early = project.release(), project.run("touch src/n.txt", name="early", pins=pins)

    assert [(task["state"], "pinned" in task["reason"]) for task in (late, early)] == [("escalated", True)] * 2
    assert not (project.out / "prompt-early-1").exists()


def test_an_expired_scope_cannot_be_approved(project, ws, clock):
    project.run("touch src/n.txt", "manual", scope={"ttl_hours": 1})
    clock.advance(3601)

    assert "ttl_hours" in ws.cli("approve", "t", code=1).err
    assert (project.settled()["state"], project.landings()) == ("escalated", [])


def test_changing_nothing_fails_only_where_a_change_is_expected(project, ws):
    ws.configure(limits={"attempts_per_step": 1})
    terms = {"idle": {}, "allowed": {"allow_empty": True}, "reader": {"scope": {"paths": []}}}
    ws.cli("dispatch", *(project.task_file(name, "true", **more) for name, more in terms.items()), "--team", "dev")
    assert [project.settled(name)["state"] for name in terms] == ["failed", "done", "done"]


def test_dispatch_refusals(project, ws):
    project.team("dev", slots=1)
    files = [project.task_file(name, f"cat src/a.txt > src/{name}; echo {name} > src/a.txt") for name in "xy"]
    assert "allowed_resources: {paths" in ws.cli("dispatch", ws.task_file("bare"), "--team", "dev", code=1).err
    assert "--queue" in ws.cli("dispatch", *files, "--team", "dev", code=1).err
    ws.configure(repository={"branch": "trunk"})
    assert "one of: main" in ws.cli("dispatch", files[0], "--team", "dev", code=1).err
    ws.configure(repository={"branch": "main"})

    ws.cli("dispatch", files[0], "--team", "dev")
    assert "is taken" in ws.cli("dispatch", files[0], "--team", "dev", code=1).err
    ws.cli("dispatch", files[1], "--team", "dev", "--after", "x", "--wait")

    assert project.read("src/y") == "x"


def test_the_health_probe_gets_no_more_of_the_operators_variables_than_verify(project, ws, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hidden")
    monkeypatch.setenv("SHOP_URL", "listed")
    project.team("dev", env=["SHOP_URL"])
    ws.configure(repository={"health_probe": ["sh", "-c", 'echo "saw $SHOP_KEY$SHOP_URL."']})

    assert project.run("echo x >> src/a.txt")["state"] == "done"
    assert "saw listed." in ws.cli("logs", "t", "--checks").out
