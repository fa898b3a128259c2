import pytest

from tests.simulation.history import History
from tests.support.crashing import THOROUGH

_SEEDS = 1500 if THOROUGH else 100


@pytest.mark.parametrize("share", range(3))
def test_the_promises_hold_and_everything_settles(share):
    for seed in range(share * _SEEDS, (share + 1) * _SEEDS):
        try:
            History(seed).play()
        except Exception as error:
            error.add_note(f"To see it happen: python -m tests.simulation --replay {seed}")
            raise


def test_a_seed_replays():
    assert History(7).play().ledger == History(7).play().ledger
