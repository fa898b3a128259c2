"""Faults that strike whichever process is writing at that moment: the reconciler, a supervisor, a job or git."""

import contextlib
import errno
import itertools
import os
import signal
import time
from pathlib import Path

import pytest

from reconciler.process.linux import process_fields
from tests.faults.interception import SYNCS, run_intercepted
from tests.faults.scenario import EXPECTED, SHARES, Scenario, points
from tests.support.workspace import step


def io_error(call):
    return errno.EIO


def killed(call):
    os.kill(call.pid, signal.SIGKILL)


def lineage(pid):
    while pid:
        yield pid
        pid = int(process_fields(pid)[1])


def killed_with_its_supervisor(call):
    """As when a whole job is ended in the middle of a git command."""
    not_ours = {1, *lineage(os.getpid())}  # One of these adopts whatever detaches: on a desktop, the user's systemd.
    family = []
    with contextlib.suppress(OSError):
        for pid in itertools.takewhile(lambda pid: pid not in not_ours, lineage(call.pid)):
            family.append(pid)
            if any("/state/jobs/" in os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()):
                break
    for pid in reversed(family):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def full_disk(call):
    return errno.ENOSPC


def disturb(scenario, fault, point):
    """The fault strikes at one sync. A full disk then refuses every write in the workspace for a while."""
    syncs, full_until = 0, 0

    def on_call(call):
        nonlocal syncs, full_until
        if call.name in SYNCS and (syncs := syncs + 1) == point + 1:
            print(f"{fault.__name__} at point {point}, {call.name} of {call.path}")
            full_until = time.monotonic() + 0.5 * (fault is full_disk)
            return fault(call)
        return errno.ENOSPC if time.monotonic() < full_until and call.path.startswith(f"{scenario.ws.root}/") else None

    code = run_intercepted(scenario.drive, (*SYNCS, "write") if fault is full_disk else SYNCS, on_call)
    assert code in (0, -signal.SIGKILL), "a command ended with a traceback"
    return syncs


_counted = []  # A fixture for the whole module would run outside the tests' own environment.


@pytest.fixture
def sync_count(make_workspace):
    if not _counted:
        with Scenario(make_workspace("calm")) as calm:
            _counted.append(disturb(calm, io_error, point=-1))
    return _counted[0]


def recover(scenario, clock):
    """What gave up has said so, and a person retries it."""
    ws = scenario.ws
    for _ in range(3):
        scenario.drive()
        if ws.state("p-1") == "succeeded" and "p-1.after.done.notified" in ws.events():
            return
        if ws.state("p-1") == "failed":
            assert any(notice["subject"] == "p-1" for notice in ws.notices("failure"))
            ws.cli("retry", "p-1")
        clock.advance(60)


@pytest.mark.sampled(0, 3)
@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("fault", [io_error, full_disk, killed, killed_with_its_supervisor])
def test_the_work_gets_done_once(make_workspace, clock, sync_count, fault, share):
    for point in points(sync_count, share, sample=2):
        with Scenario(make_workspace(f"struck-at-{point}")) as scenario:
            disturb(scenario, fault, point)
            scenario.check_answered_commands()
            recover(scenario, clock)
            assert scenario.results() == EXPECTED


def test_a_wait_outlasts_a_full_disk(ws):
    ws.pipeline(step("a"))
    ledger_syncs = itertools.count(1)

    def refuse_the_third_commit(call):
        """It is tried once for each part of the reserve, and once more."""
        return errno.ENOSPC if call.path.endswith("ledger.jsonl") and 3 <= next(ledger_syncs) <= 35 else None

    def wait_for_a_run():
        assert "No space left on device" in ws.cli("run", "p", "--wait").err

    assert run_intercepted(wait_for_a_run, SYNCS, refuse_the_third_commit) == 0
    assert ws.lines() == ["a"]
