import subprocess
import sys

import msgspec
import pytest

from reconciler.process import claims, linux
from reconciler.process.launcher import Launch, Launcher, Limits
from reconciler.process.resources import Watch
from tests.support.workspace import eventually, is_alive

PYTHON = f"{sys.executable} -S -c"
STAY = "exec sleep 60"


def ending_of(ws, script, **limits):
    job, folder = ws / "state/jobs/job", ws / "clone"
    folder.mkdir(exist_ok=True)
    launch = Launch(
        argv=["sh", "-c", script],
        cwd=str(folder),
        env={"PATH": "/usr/bin:/bin"},
        timeout_s=50,
        stdout=str(ws / "log"),
        limits=Limits(folders=[str(folder)], **limits),
    )
    launcher = Launcher()
    launcher.launch(job, launch)
    launcher.close()
    return eventually(lambda: claims.probe(job).ending)


def test_memory_is_added_up_over_processes_that_have_left_the_session(ws):
    hog = f"(setsid {PYTHON} 'import time; held = b\"x\" * 25_000_000; time.sleep(60)' &)"

    ending = ending_of(ws, f"{hog}; {hog}; {STAY}", memory_mb=40)

    assert (ending.limit, ending.excess) == ("memory", "it used more than 40 MB of memory (resources.memory_mb)")


def test_memory_that_processes_share_counts_once(ws):
    script = 'import os, time; held = b"x" * 25_000_000; os.fork(); os.fork(); time.sleep(0.7)'

    assert ending_of(ws, f"{PYTHON} '{script}'", memory_mb=60).limit is None


def test_too_many_processes_are_all_ended(ws):
    ending = ending_of(ws, f"for n in 1 2 3 4 5 6; do sleep 60 & echo $! >> ../pids; done; {STAY}", processes=5)

    assert ending.limit == "processes"
    assert not any(is_alive(int(pid)) for pid in ws.lines("pids"))


@pytest.mark.parametrize(
    "script",
    [
        f"mkdir -p a/b; head -c 3000000 /dev/zero > a/b/big; {STAY}",
        "head -c 3000000 /dev/zero > ends-at-once",
        f"exec 3> gone; rm gone; head -c 3000000 /dev/zero >&3; {STAY}",
        "exec 3> ../elsewhere; for n in $(seq 100); do head -c 1000000 /dev/zero >&3; sleep 0.2; done",
    ],
)
def test_files_count_wherever_it_writes_them(ws, script):
    assert ending_of(ws, script, disk_mb=2).limit == "disk"


def test_what_was_there_before_and_a_sparse_file_do_not_count(ws, monkeypatch):
    ws.write("clone/old", b"x" * 3_000_000)
    monkeypatch.setattr("reconciler.process.resources._FILE_CLOCK_LAG_S", -0.001)
    watch = Watch(msgspec.structs.asdict(Limits(disk_mb=2, folders=[str(ws / "clone")])))
    with open(ws / "clone/sparse", "wb") as file:
        file.truncate(10**9)

    assert watch.excess(ended=True) is None


@pytest.mark.parametrize(
    ("script", "counts"),
    [
        *((script, False) for script in ("chmod -R go-r .", "chown -R $(id -u) .", "touch old", "mv old moved")),
        *((script, False) for script in ("cp -al . ../backup", "ln old twin", "ln ../stored linked")),
        *((script, True) for script in ("cp -p old new", "tar -cC .. stored | tar -x", "cp -p old a; ln a ../b")),
        *((script, True) for script in ("cat ../stored >>old", "cat ../stored >>old; touch -r ../stored old")),
        ("dd if=old of=sparse conv=notrunc", True),
    ],
)
def test_writing_counts_whatever_the_files_times_say(ws, monkeypatch, script, counts):
    for name in ("clone/old", "stored"):
        ws.write(name, b"x" * 3_000_000)
    if "ln ../stored" in script and linux.birth_time(str(ws / "stored")) is None:
        pytest.skip("this file system does not say when a file was made")
    subprocess.run("truncate -s 9M sparse; touch -d 2001-01-01 old ../stored", shell=True, cwd=ws / "clone", check=True)
    monkeypatch.setattr("reconciler.process.resources._FILE_CLOCK_LAG_S", 0)
    watch = Watch(msgspec.structs.asdict(Limits(disk_mb=2, folders=[str(ws / "clone")])))

    subprocess.run(["sh", "-ec", f"sleep 0.02; {script}"], cwd=ws / "clone", check=True)  # Files have a coarse clock.

    assert bool(watch.excess(ended=True)) == counts


def test_a_cgroup_is_asked_what_the_kernel_has_done(tmp_path):
    (tmp_path / "memory.max").write_text("1048576\n")
    (tmp_path / "memory.events").write_text("max 7\noom 0\noom_kill 0\n")
    watch = Watch(msgspec.structs.asdict(Limits(memory_mb=1, processes=9)), str(tmp_path))
    assert watch.excess(ended=True) is None

    (tmp_path / "pids.events").write_text("max 2\n")
    assert watch.excess(ended=True)[0] == "processes"
    (tmp_path / "pids.events").write_text("max 0\n")
    (tmp_path / "memory.events").write_text("max 9\noom 1\noom_kill 1\n")
    assert watch.excess(ended=True)[0] == "memory"


def test_a_scope_of_its_own_is_given_the_limits(ws, monkeypatch):
    program = ws.write("bin/systemd-run", f'#!/bin/sh\necho "$@" > {ws / "asked"}\nshift 7\nexec "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:/usr/bin:/bin")
    monkeypatch.setenv("RECONCILE_OWN_SCOPE", "1")

    assert ending_of(ws, "true", memory_mb=500, processes=10).ran_s > 0
    assert "--property=MemoryMax=500M --property=MemorySwapMax=0 --property=TasksMax=640 " in ws.lines("asked")[0]
