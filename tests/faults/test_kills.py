import random

import pytest

from tests.faults.scenario import EXPECTED, SHARES, Scenario, points
from tests.support.crashing import count_points, killed_at


@pytest.mark.parametrize("share", SHARES)
def test_two_kills_of_the_reconciler_change_nothing(make_workspace, share):
    with Scenario(make_workspace("calm")) as calm:
        count = count_points(calm.drive)
        expected = calm.everything()
    assert calm.starts == ["p-1.change 1", "p-1.after 1"]
    assert expected.items() >= EXPECTED.items()

    for point in points(count, share):
        with Scenario(make_workspace(f"killed-at-{point}")) as scenario:
            killed_at(point, scenario.drive)
            scenario.check_answered_commands()
            killed_at(random.Random(point).randrange(25), scenario.drive)
            scenario.drive()
            assert scenario.everything() == expected, f"killed at point {point}"
