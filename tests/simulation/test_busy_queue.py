import random
from math import ceil, log2

import pytest

from reconciler.checks.model.jobs import Verify
from reconciler.merge.model.jobs import Land
from reconciler.merge.model.queue import MergeQueue
from reconciler.people.controllers.decisions import Cancel
from tests.simulation.busy_queue import BusyQueue
from tests.support.crashing import THOROUGH

MODES = pytest.mark.parametrize("mode", [{}, {"parallel": 4}, {"batch": 4}, {"parallel": 2, "batch": 3}], ids=str)


def _all_but(queue, *names):
    return [name for name in queue.names if name not in names]


@MODES
@pytest.mark.parametrize("bad", [["c1"], ["c3"], ["c6"], ["c2", "c4"]], ids=["first", "middle", "last", "together"])
def test_only_the_change_whose_parent_passes_is_blamed(mode, bad):
    queue = BusyQueue(6, bad=[bad], **mode).play()

    assert queue.landed == _all_but(queue, bad[-1])
    assert queue.states() == dict.fromkeys(queue.landed, "done") | {bad[-1]: "failed"}
    assert queue.most_at_once <= mode.get("parallel", 1)
    assert len(queue.tips) == 5 or "batch" in mode


@pytest.mark.parametrize(
    ("mode", "bad", "runs"),
    [
        ({"batch": 16}, [], 1),
        ({"batch": 16}, [["c9"]], 6),
        ({"parallel": 16}, [], 16),
        ({"parallel": 16}, [["c9"]], 23),
    ],
)
def test_what_sixteen_changes_cost(mode, bad, runs):
    queue = BusyQueue(16, bad=bad, **mode).play()

    assert (len(queue.runs), queue.tip_runs, len(queue.landed)) == (runs, 0, 16 - len(bad))


def test_prefix_search_keeps_its_bound():
    for place in range(1, 9):
        assert len(BusyQueue(8, bad=[[f"c{place}"]], batch=8).play().runs) <= 3 + ceil(log2(8))


def test_a_batch_halves_on_a_failure_and_grows_back():
    queue = BusyQueue(15, bad=[["c1"]], batch=4).play()

    assert [tip.count("+") for tip in queue.tips] == [2, 6, 10, 14]
    assert queue.store.records.of(MergeQueue)[0].batch_size is None


def test_each_landing_says_which_run_covered_it():
    queue = BusyQueue(3, batch=3).play()

    assert {queue.task(name).change.entry.cover.commit for name in ("c1", "c2")} == {"root+c1+c2+c3"}
    assert "not tested alone, but with c3" in str(queue.task("c1").reason)
    assert "not tested alone" not in str(queue.task("c3").reason)


@MODES
def test_a_red_tip_holds_every_task_with_one_notice_until_it_is_mended(mode):
    queue = BusyQueue(5, bad=[["root"]], **mode).play(3)
    assert (set(queue.states().values()), len(queue.told("problem")), queue.tip_runs) == ({"blocked"}, 1, 1)

    queue.tip = "mended"
    queue.play(5)

    assert (sorted(queue.landed), len(queue.told("problem"))) == (queue.names, 1)
    assert {(queue.task(name).attempt, queue.task(name).round.failures) for name in queue.names} == {(1, 0)}


@MODES
def test_a_change_that_mends_a_red_tip_lands_and_frees_the_others(mode):
    queue = BusyQueue(3, bad=[["root"]], **mode)
    queue.before_job = lambda job: setattr(queue, "bad", [] if "c3" in _commit_of(queue, job) else [{"root"}])

    assert sorted(queue.play(5).landed) == queue.names


def _commit_of(queue, job):
    return job.check.commit if isinstance(job, Verify) else getattr(job, "commit", None) or queue.tip


@MODES
def test_a_flake_behind_other_changes_costs_them_nothing(mode):
    queue = BusyQueue(4, **mode)
    queue.flakes = {"root+c1+c2+c3+c4"}

    assert queue.play().landed[:3] == ["c1", "c2", "c3"]


@MODES
def test_a_target_that_keeps_moving_passes_the_turn_on_and_tells_a_person_once(mode):
    queue, moves = BusyQueue(3, **mode), iter(range(10))

    def commit_by_a_person(job):
        if isinstance(job, Land) and (number := next(moves, None)) is not None:
            queue.tip += f"+person{number}"

    queue.before_job = commit_by_a_person
    queue.play()

    assert sorted(queue.landed) == queue.names
    assert ["moves faster than its checks" in text for text in queue.told("problem")] == [True]
    assert all(queue.task(name).change.entry.setbacks for name in queue.names)


@MODES
@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_cancel_in_mid_stack_takes_out_that_change_alone(mode, steps):
    queue = BusyQueue(5, **mode)
    for _ in range(steps):
        queue.step()
    too_late = queue.state("c3") in ("landing", "shelving")
    if not queue.task("c3").outcome:
        queue.submit(Cancel("c3"))

    assert queue.play().landed == _all_but(queue, *() if too_late else ["c3"])


@MODES
def test_a_check_that_hangs_gives_way(mode):
    queue = _with_a_command_that_has_passed(BusyQueue(4, **mode))
    queue.hanging = {"c1"}
    queue.play()
    assert queue.landed == []

    queue.play(500 if "batch" in mode else 31)

    assert (queue.landed, queue.state("c1"), queue.task("c1").round.failures) == (["c2", "c3", "c4"], "verifying", 0)


def _with_a_command_that_has_passed(queue):
    queue.store.records.put(queue.store.records.of(MergeQueue)[0].__replace__(allowed_s={"test": 30}))
    return queue


@MODES
def test_a_command_that_has_never_passed_is_not_stopped_on_the_evidence_of_another(mode):
    queue = _with_a_command_that_has_passed(BusyQueue(3, **mode))
    queue.hanging, queue.hangs_in = {"c1"}, "its own test"
    runs = [*queue.play().runs]

    queue.now += 3000
    queue.settle()

    assert queue.play().runs == runs


def test_a_command_is_allowed_four_times_what_it_took_and_the_next_change_is_held_to_that():
    queue = BusyQueue(3)
    queue.hanging, queue.check_s = {"c2"}, 45
    queue.play()

    assert queue.play(179).landed == ["c1"]
    assert queue.play(2).landed == ["c1", "c3"]


@pytest.mark.parametrize("seed", range(1000 if THOROUGH else 25))
def test_kills_cancels_and_pushes_in_any_order_land_exactly_the_sound_changes(seed):
    chance = random.Random(seed)
    bad = [[f"c{number}"] for number in chance.sample(range(1, 8), chance.randrange(4))]
    queue = BusyQueue(7, bad=bad, seed=seed, kills=0.15, parallel=chance.randint(1, 4), batch=chance.randint(1, 5))
    cancelled = f"c{chance.randint(1, 7)}"
    for _ in range(chance.randrange(10)):
        queue.step()
    if not queue.task(cancelled).outcome:
        queue.submit(Cancel(cancelled))
    queue.step()
    queue.tip += "+person"

    states = queue.play(15).states()

    assert sorted(queue.landed) == [name for name in queue.names if states[name] == "done"]
    del states[cancelled]
    assert states == {name: "failed" if [name] in bad else "done" for name in states}
