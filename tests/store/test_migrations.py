"""Workspaces that the real earlier releases have left in mid-flight. `make test` installs them from their commits."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from reconciler.core.record import FORMAT
from reconciler.store.kinds import KINDS
from reconciler.store.migrations.format_2 import upgrade_entry
from tests.faults.scenario import EXPECTED, Scenario
from tests.support.crashing import THOROUGH, killed_at
from tests.support.outside_data import CHECKOUT
from tests.support.project import Project, git
from tests.support.workspace import eventually, step

_CLOSING_SEGMENTS = (
    "from reconciler.store import ledger; ledger.SEGMENT_BYTES = 1; import reconciler.cli.entry as e; e.main()"
)
_UNTIL_COMMIT = """
import sys, time
from pathlib import Path
{imports}

with Reconciler(Path.cwd()) as reconciler:
    reconciler.submit(StartRun("p", "me"))
    while reconciler.{context}.store.last_commit < int(sys.argv[1]):
        asking = [record.id for record in reconciler.look().records if record.state == "awaiting_approval"]
        done = reconciler.run_pass()
        if not done.moved and not done.{effects}.jobs:
            if asking:
                reconciler.submit(Decide(asking[0], "me", True))
            elif not {{"work", "hold"}} & done.plan.wakes.keys():
                break
        time.sleep(0.01)
"""


_NAMES = {
    1: {
        "imports": "from reconciler.loop.reconciler import Reconciler; from reconciler.plan.decisions import Decide; "
        "from reconciler.plan.starting import StartRun",
        "context": "site",
        "effects": "work",
    },
    2: {
        "imports": "from reconciler.engine.reconciler import Reconciler; "
        "from reconciler.controllers.requests import Decide; from reconciler.controllers.dispatch import StartRun",
        "context": "context",
        "effects": "effects",
    },
}


class Release:
    def __init__(self, format):
        self.format, self.programs = format, (CHECKOUT / f".tools/format-{format}/bin").resolve()
        if not (self.programs / "reconcile").exists():
            pytest.skip("the earlier release is not installed")

    def __call__(self, ws, *args, python=False):
        program = [self.programs / "python", "-P", "-c"] if python else [self.programs / "reconcile"]
        done = subprocess.run([*program, *map(str, args)], cwd=ws.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(params=[1, 2], ids="format {}".format)
def earlier(request):
    return Release(request.param)


def format_of(ws):
    return json.loads((ws / "state/ledger.jsonl").read_bytes().partition(b"\n")[0])["format"]


def within(old, new):
    """Later releases may add keys, and change none."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


@pytest.fixture
def night(ws, earlier):
    project = Project(ws)
    ws.configure(repository={"verify": [["test", "-d", "src"]]}, limits={"daily_tokens": 10**7})

    def dispatch(name, script, policy="auto", *options):
        file = project.task_file(name, f"echo {name} >> $OUT/starts; {script}", policy)
        earlier(ws, "dispatch", file, "--team", "dev", *options)

    dispatch("finished", "echo x > src/finished")
    dispatch("escalated", "echo x > src/kept; rm ops/job.txt")
    dispatch("dismissed", "rm ops/job.txt")
    dispatch("awaiting", "echo x > src/awaiting", "manual")
    ws.pipeline(step("a"), gates=[{"id": "ok", "approval": "each_run"}])
    earlier(ws, "run", "p")
    earlier(ws, "promise", "add", "배포하기")
    earlier(ws, "watch", "--until-idle")
    earlier(ws, _CLOSING_SEGMENTS, "tick", python=True)
    earlier(ws, "cancel", "dismissed")
    dispatch("running", "until [ -e $OUT/go ]; do sleep 0.05; done; echo x > src/running")
    dispatch("queued", "echo x > src/queued", "auto", "--after", "running")
    eventually(lambda: "running" in ws.lines(project.out / "starts"))
    assert list((ws / "state/ledger").iterdir())
    return project


_TASKS = ("finished", "escalated", "dismissed", "awaiting", "running", "queued")
_READERS = [("status", "--all"), ("audit",), ("inbox",), ("promise", "list"), ("diff", "awaiting"), ("show", "p-1")]


def test_it_reads_as_it_did_and_only_a_writer_migrates_it(night, ws, earlier):
    readers = [*_READERS, *(("show", name) for name in _TASKS)]
    said = [json.loads(earlier(ws, *words, "--json")) for words in readers]
    for task in (task for answer in said for task in (answer, *answer.get("tasks", ())) if task.get("id") == "running"):
        for changing in ("tokens", "tokens_estimated", "attempts"):
            task.pop(changing, None)
    for answer in said:
        for need in answer.get("needs_you", ()):
            del need["evidence"]  # Lines for people, which now begin with the level.
        if answer.get("id") in ("running", "queued"):
            answer.pop("fingerprint", None)  # Only that of what waits for a person must stay the same.
    before = {path: file for path, file in ws.snapshot().items() if "/state/" in str(path)}

    for migrated in (False, True):
        for words, answer in zip(readers, said, strict=True):
            now = ws.json(*words)
            assert {key: (old, now.get(key)) for key, old in answer.items() if not within(old, now.get(key, ...))} == {}
        for words in (["--dry-run"], ["run", "p", "--dry-run"], ["gc", "--dry-run"], ["digest"], ["logs", "finished"]):
            ws.cli(*words)
        assert format_of(ws) == (FORMAT if migrated else earlier.format)
        assert migrated or before == {path: file for path, file in ws.snapshot().items() if "/state/" in str(path)}
        ws.cli("resume")

    refusal = subprocess.run([earlier.programs / "reconcile", "status"], cwd=ws.root, capture_output=True, text=True)
    assert "format 3" in refusal.stderr


def test_all_of_it_goes_on_and_the_running_agent_is_adopted(night, ws):
    ws.tick()
    ws.cli("approve", "awaiting", "p-1.ok")
    ws.cli("retry", "escalated")
    (night.out / "go").touch()

    ws.settle()

    states = {name: ws.state(name) for name in (*_TASKS, "p-1")}
    assert states == dict.fromkeys(_TASKS, "done") | {
        "escalated": "escalated",
        "dismissed": "escalated",
        "p-1": "succeeded",
    }
    assert sorted(ws.lines(night.out / "starts")) == sorted([*_TASKS, "escalated"])
    assert sorted(night.landings()) == ["awaiting", "finished", "queued", "running"]
    assert [task["id"] for task in ws.json("status")["tasks"]] == ["escalated"]
    assert (night.read("src/kept", "reconcile/escalated"), ws.json("promise", "count")["count"]) == ("x", 1)
    ws.cli("audit")


def test_a_job_of_the_earlier_release_that_cannot_read_the_upgraded_state_is_run_again(ws):
    earlier, project = Release(2), Project(ws)
    out = project.out
    setup = f"echo ran >> {out}/setups; until [ -e {out}/go ]; do sleep 0.05; done"
    ws.configure(repository={"setup": [["sh", "-c", setup]]})
    file = project.task_file("t", "echo x > src/t", "auto")
    with subprocess.Popen([earlier.programs / "reconcile", "dispatch", file, "--team", "dev"], cwd=ws.root) as dispatch:
        eventually(lambda: ws.lines(out / "setups"))
        dispatch.kill()  # Its tick would wait for the job, which goes on without it.

    ws.cli("resume")
    (out / "go").touch()
    ws.settle()

    assert (ws.state("t"), ws.json("show", "t")["attempt"]) == ("done", 1)


def test_an_open_pull_request_of_the_first_release_is_followed_to_its_merge(ws):
    earlier, project = Release(1), Project(ws)
    project.add_remote()
    ws.configure(repository={"pr_command": ["sh", "-c", f"echo ran >> {project.out}/proposals"]})
    earlier(ws, "dispatch", project.task_file("t", "echo x > src/t", "pr"), "--team", "dev")
    eventually(lambda: earlier(ws, "tick") is not None and ws.state("t") == "awaiting_merge")

    git(project.remote, "branch", "--force", "main", "reconcile/t")
    ws.tick_until(lambda: ws.state("t") == "done")

    assert ws.lines(project.out / "proposals") == ["ran"]


def test_a_stack_a_pull_request_a_taken_task_and_a_check_that_is_being_ended_go_on(ws):
    earlier, project = Release(2), Project(ws)
    project.add_remote()
    out = project.out
    held = f"trap '' TERM; echo $RECONCILE_TASK >> {out}/checks; until [ -e {out}/go ]; do echo; sleep 0.05; done"
    check = ["sh", "-c", f"[ $RECONCILE_TASK = proposed ] || {{ {held}; }}"]
    ws.configure(repository={"verify": [check], "pr_command": ["true"], "queue": {"parallel": 3, "batch": 1}})
    ws.configure(watchdog={"stop_grace_seconds": 600})

    def dispatch(name, script, policy="auto"):
        earlier(ws, "dispatch", project.task_file(name, script, policy), "--team", "dev")

    def tick_until(condition):
        eventually(lambda: earlier(ws, "tick") is not None and condition())

    dispatch("proposed", "echo x > src/proposed", "pr")
    dispatch("taken", "echo x > src/taken; rm ops/job.txt")
    earlier(ws, "watch", "--until-idle")
    clone = Path(json.loads(earlier(ws, "take", "taken", "--json"))["workdir"])
    for name in ("first", "cancelled", "recalled"):
        dispatch(name, f"echo x > src/{name}")
        tick_until(lambda name=name: name in ws.lines(out / "checks"))
    earlier(ws, "cancel", "cancelled")
    assert format_of(ws) == 2
    assert [ws.state(name) for name in ("proposed", "taken", "first")] == ["awaiting_merge", "taken", "verifying"]

    git(clone, "checkout", "origin/main", "--", "ops/job.txt")
    ws.cli("submit", "taken")
    (out / "go").touch()
    ws.settle()

    states = [ws.state(name) for name in ("proposed", "taken", "first", "cancelled", "recalled")]
    assert states == ["awaiting_merge", "done", "done", "cancelled", "done"]
    assert git(project.remote, "ls-tree", "--name-only", "main", "src/cancelled", "src/proposed") == ""
    assert ws.lines(out / "checks").count("first") == 1


@pytest.mark.parametrize(
    ("kind", "fields", "state"),
    [
        ("change", {"state": "recalling"}, "in_line"),
        ("change", {"state": "aborting"}, "in_line"),
        ("change", {"state": "aborting", "delivered": {"branch": "main", "commit": "c"}}, "probing"),
        ("tip", {"state": "aborting", "stage": "verify", "queue": "q", "task": "u"}, "checking"),
    ],
)
def test_a_job_that_was_being_ended_is_still_ended(kind, fields, state):
    old = {"kind": kind, "id": "t", "aborted_job": "t@verifying-7"} | fields

    records = upgraded(old)

    assert (records["abandoned_job"].id, records["abandoned_job"].owner) == ("t@verifying-7", "t")
    assert records.get("landing", records[kind]).state == state


def upgraded(old):
    return {
        new["kind"]: msgspec.convert(new, KINDS[new["kind"]]) for new in upgrade_entry({"records": [old]})["records"]
    }


@pytest.mark.parametrize(
    ("old", "speaker", "key"),
    [
        ({"state": "merged"}, "change", "t@integrating-7"),
        ({"state": "stacked"}, "change", "t@verifying-7"),
        ({"state": "riding", "cover": {"task": "u", "commit": "c"}}, "change", "t@landing-7"),
        ({"state": "probing_first"}, "landing", "t@verifying-7"),
        ({"state": "landing"}, "landing", "t@landing-7"),
        ({"state": "reverting"}, "landing", "t@reverting-7"),
        ({"state": "proposing"}, "pull_request", "t@proposing-7"),
        ({"state": "opening"}, "pull_request", "t@proposing-7"),
    ],
)
def test_a_change_s_job_keeps_its_key_in_the_record_that_owns_it_now(old, speaker, key):
    assert upgraded({"kind": "change", "id": "t", "entered": 7} | old)[speaker].key == key


def test_a_part_that_was_split_off_a_change_goes_when_the_change_moves_on():
    move = {"kind": "task", "subject": "t", "from": "proposing", "to": "shelving", "reason": ""}

    retired = upgrade_entry({"actions": [move], "retired": [["change", "t"]]})["retired"]

    assert retired == [("change", "t"), ("landing", "t"), ("pull_request", "t")]


def test_a_kill_at_any_write_of_the_migration_loses_nothing(night, ws, make_workspace):
    def seen(copy):
        shown = [copy.json(*words) for words in (("status", "--all"), ("inbox",), ("show", "finished"))]
        return json.dumps(shown).replace(str(copy.root), "")

    expected = None
    for point in range(0, 1000, 1 if THOROUGH else 5):
        copy = make_workspace(f"killed-at-{point}")
        shutil.copytree(ws.root, copy.root, dirs_exist_ok=True, symlinks=True, ignore=shutil.ignore_patterns("jobs"))
        expected = expected or seen(copy)
        killed = killed_at(point, lambda copy=copy: copy.cli("resume"))
        assert seen(copy) == expected, f"killed at point {point}"
        copy.cli("resume")
        assert (format_of(copy), seen(copy)) == (FORMAT, expected), f"killed at point {point}"
        if not killed:
            break
    assert point > 10


@pytest.mark.parametrize("commit", range(2, 42) if THOROUGH else range(6, 24, 8))
def test_a_run_that_changes_release_after_any_commit_ends_as_if_it_had_not(ws, earlier, commit):
    with Scenario(ws, command_attempts=None) as scenario:
        earlier(ws, _UNTIL_COMMIT.format(**_NAMES[earlier.format]), commit, python=True)

        scenario.drive()

        assert scenario.results() == EXPECTED
        assert scenario.starts == ["p-1.change 1", "p-1.after 1"]


@pytest.mark.sampled(1)
def test_the_units_and_the_hook_line_that_it_wrote_still_work(night, ws, earlier):
    """An upgrade puts the new program where the old one was."""

    def upgraded(line):
        assert str(earlier.programs) in line
        return line.replace(str(earlier.programs), os.path.dirname(sys.executable))

    units = json.loads(earlier(ws, "systemd", "--json"))["units"]
    earlier(ws, "init", "--hooks")
    [settings] = ws.root.glob(".claude/settings*.json")
    [hook] = json.loads(settings.read_text())["hooks"]["UserPromptSubmit"][0]["hooks"]
    [tick] = [text for name, text in units.items() if name.endswith(".service") and "watch" not in name]
    [start] = re.findall(r"^ExecStart=(.*)", tick, re.MULTILINE)

    subprocess.run(shlex.split(upgraded(start)), cwd=ws.root, check=True)
    environment = os.environ | {"CLAUDE_PROJECT_DIR": str(ws.root)}
    said = subprocess.check_output(["sh", "-c", upgraded(hook["command"])], input=b"{}", cwd="/", env=environment)

    assert format_of(ws) == FORMAT
    assert "배포하기" in said.decode()
