"""Finding a job's processes among all of the machine's."""

import os
import subprocess

import pytest

from reconciler.process import linux


@pytest.fixture
def start_child():
    started = []

    def start():
        started.append(subprocess.Popen(["sleep", "600"]))
        return started[-1].pid

    yield start
    for child in started:
        child.kill()
        child.wait()


@pytest.fixture
def read(monkeypatch):
    """The pids whose entry in /proc has been read."""
    pids, process_fields = [], linux.process_fields
    monkeypatch.setattr(linux, "process_fields", lambda pid: pids.append(pid) or process_fields(pid))
    return pids


def test_a_process_outside_the_tree_is_read_once_and_a_new_child_is_still_found(start_child, read):
    tree, first = linux.ProcessTree(), start_child()
    assert first in tree.descendants()
    assert os.getppid() in read

    read.clear()
    second = start_child()
    found = tree.descendants()

    assert {first, second} <= set(found)
    assert os.getppid() not in {*read, *found}


def test_a_child_that_was_read_as_its_parent_ended_is_found_at_the_next_look(start_child, monkeypatch):
    tree, child, process_fields = linux.ProcessTree(), start_child(), linux.process_fields
    with subprocess.Popen(["true"]) as ended:
        pass

    def with_its_former_parent(pid):
        state, parent, *rest = process_fields(pid)
        return [state, b"%d" % ended.pid if pid == child else parent, *rest]

    with monkeypatch.context() as patch:
        patch.setattr(linux, "process_fields", with_its_former_parent)
        assert child not in tree.descendants()

    assert child in tree.descendants()
