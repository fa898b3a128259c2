"""The benchmark reads the records directly, so a change to them can leave it waiting for a state that never comes."""

import pytest

from tests.benchmarks import remote
from tests.support.temporal import MISSING, PROGRAM


@pytest.mark.sampled
def test_the_benchmark_follows_its_attempts_to_their_end(tmp_path, monkeypatch):
    pytest.importorskip("temporalio")
    if not PROGRAM.exists():
        pytest.skip(MISSING)
    monkeypatch.setenv("TEST_REMOTE_ATTEMPTS", "2")
    monkeypatch.setattr(remote, "_HOLD_S", 1)
    monkeypatch.setattr(remote, "_STEP", remote._STEP.replace("sleep 10", "sleep 0.5"))

    *_, closed_out = remote.remote(lambda: tmp_path)

    assert closed_out.detail == "2 done, 2 at the first try"
