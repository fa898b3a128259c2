import ast
import shutil
import sys
import time
from pathlib import Path

import pytest

from reconciler.process import claims, cpu, linux, presence, resources, supervisor
from reconciler.process import launcher as launcher_module
from reconciler.process.launcher import Launch, Launcher
from tests.support.workspace import eventually, is_alive, until_exists


@pytest.fixture
def job(ws):
    return ws / "state/jobs/job"


def launch(ws, job, script, **more):
    fields = {"cwd": str(ws.root), "env": {"PATH": "/usr/bin:/bin"}, "timeout_s": 60, "stdout": str(ws / "log")}
    launcher = Launcher()
    launcher.launch(job, Launch(argv=["sh", "-c", script], **fields | more))
    return launcher


def ending_of(job):
    return eventually(lambda: claims.probe(job).ending)


def test_many_launches_run_one_command(ws, job):
    for launcher in [launch(ws, job, "echo ran >> trace; exit 7") for _ in range(8)]:
        launcher.close()

    assert (ending_of(job).code, ws.lines()) == (7, ["ran"])


def test_a_server_that_is_slow_to_start_is_waited_for(ws, job, monkeypatch):
    *options, code, folder = launcher_module._FOR_COMMANDS
    slow = f"import time\nwhile time.process_time() < 0.3: pass\n{code}"
    monkeypatch.setattr(launcher_module, "_FOR_COMMANDS", (*options, slow, folder))
    monkeypatch.setattr(launcher_module, "_CLAIM_WAIT_S", 0.05)

    launcher = launch(ws, job, "exit 7")
    time.sleep(0.1)
    assert not launcher.wanted(job)
    launcher.close()

    assert ending_of(job).code == 7


def test_a_job_that_was_ended_before_its_launch_never_runs(ws, job, monkeypatch):
    claims.kill(job)
    monkeypatch.setattr(Launcher, "wanted", lambda *_: True)  # The launch was already on its way.

    launch(ws, job, "echo ran >> trace").close()

    assert ending_of(job).lost
    assert ws.lines() == []


def test_descendants_that_left_the_session_end_with_the_job(ws, job):
    launch(ws, job, f"(env -i setsid sh -c 'echo $$ > child; exec sleep 600' &); {until_exists('child')}").close()

    assert ending_of(job).code == 0
    assert not any(is_alive(int(pid)) for pid in ws.lines("child"))


def test_the_timeout_ends_a_command_that_ignores_being_asked(ws, job):
    launch(ws, job, f"trap '' TERM; {until_exists('never')}", timeout_s=0.5, grace_s=0.1).close()

    assert ending_of(job).limit == "timeout"


def test_a_command_that_prints_past_the_limit_is_ended(ws, job):
    launch(ws, job, f"head -c 5000 /dev/zero; {until_exists('never')}", log_bytes_max=1000).close()

    assert ending_of(job).limit == "log"


def test_a_fifo_in_place_of_the_result_blocks_nothing(ws, job):
    launch(ws, job, "mkfifo result", result=str(ws / "result")).close()

    assert ending_of(job).result == "(not a regular file)"


def test_a_job_outlives_a_move_of_the_workspace_and_a_copy_cannot_end_it(ws, job, tmp_path):
    script = f"{until_exists('go')}; echo report > state/result"
    launch(ws, job, script, syncs=True, stdout=str(ws / "state/logs/log"), result=str(ws / "state/result")).close()
    eventually((ws / "state/logs/log").exists)
    copy = shutil.copytree(ws.root, tmp_path / "copy") / "state/jobs/job"
    claims.kill(copy)
    assert claims.probe(copy).ending.copied

    moved = ws.root.rename(tmp_path / "moved")
    (moved / "go").touch()

    ending = ending_of(moved / "state/jobs/job")
    assert (ending.code, ending.error, ending.result, ending.moved) == (0, None, "report\n", True)


def test_it_imports_only_the_standard_library():
    ours = supervisor, cpu, linux, presence, resources
    nodes = [node for module in ours for node in ast.walk(ast.parse(Path(module.__file__).read_text()))]
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}

    assert imported <= sys.stdlib_module_names | {"collections.abc", "reconciler.process", *(m.__name__ for m in ours)}
