import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from reconciler.process import claims
from tests.faults.disk import LOSSES, Cut, Disk
from tests.faults.interception import SYNCS, run_intercepted
from tests.faults.scenario import EXPECTED, SHARES, Scenario, points
from tests.support.crashing import THOROUGH
from tests.support.workspace import step


@dataclass
class Moment:
    before: str
    cut: Cut
    outside: Path
    messages: list


def record(scenario):
    """Run the scenario once, and keep what a power cut would leave just before each sync, and at the end."""
    disk, moments = Disk(scenario.ws.root), []

    def keep(before):
        copy = scenario.out.with_name(f"outside-{len(moments)}")
        shutil.copytree(scenario.out, copy, ignore=shutil.ignore_patterns("*.draft"))
        moments.append(Moment(before, disk.cut(), copy, list(scenario.telegram.messages)))

    def on_sync(call):
        keep(f"{call.name} of {call.path}")
        disk.sync(call)

    try:
        assert run_intercepted(scenario.drive, SYNCS, on_sync) == 0
        keep("the end")
    finally:
        disk.close()
    return moments


def go_back(scenario, moment, loss, seed):
    """Every process is gone by now, as after a reboot."""
    moment.cut.restore(scenario.ws.root, loss, seed)
    shutil.rmtree(scenario.out)
    shutil.copytree(moment.outside, scenario.out)
    scenario.telegram.messages[:] = moment.messages


def finished_work(ws):
    endings = {job.name: claims.probe(job).ending for job in ws.root.glob("state/jobs/p-1.*@1")}
    return [name.removesuffix("@1") for name, ending in endings.items() if ending and ending.code == 0]


@pytest.mark.parametrize("share", SHARES)
def test_a_power_cut_loses_nothing_and_repeats_nothing(ws, share):
    with Scenario(ws) as scenario:
        moments = record(scenario)
        for point in [*points(len(moments) - 1, share), len(moments) - 1]:
            for loss in LOSSES if THOROUGH else [LOSSES[point % len(LOSSES)]]:
                print(f"{loss}, at point {point}, before {moments[point].before}")
                go_back(scenario, moments[point], loss, point)
                scenario.check_answered_commands()
                finished = finished_work(ws)

                scenario.drive()

                assert scenario.results() == EXPECTED
                assert [ws.show(task)["attempt"] for task in finished] == [1] * len(finished)
                assert len(scenario.bots.calls("--cron")) + len(ws.notices("relay")) >= 1
                assert len(scenario.bots.calls("--cron")) <= 1


def test_an_answered_command_survives_a_power_cut(ws):
    ws.pipeline(step("a"), gates=[{"id": "ok", "approval": "each_run"}])
    with contextlib.closing(Disk(ws.root)) as disk:
        assert run_intercepted(lambda: ws.cli("run", "p"), SYNCS, disk.sync) == 0
        disk.cut().restore(ws.root, "dropped")

    assert ws.state("p-1.ok") == "awaiting_approval"
