import os
import signal
from contextlib import closing

import pytest

from reconciler.git.command import Git, GitFailed
from reconciler.git.object_reader import ObjectReader
from reconciler.git.repository import Repository
from reconciler.process.linux import ProcessTree
from tests.support.project import Project


def test_each_answer_belongs_to_its_own_question(ws, tmp_path):
    project = Project(ws, {"a b": "spaced\n", "empty": "", "large": "x" * (17 << 20), "plain": "plain\n"})
    names = ("a b", "absent 7", "empty", "large", f"plain\ncontents {project.tip}:a b", "plain")
    with closing(ObjectReader(Git.unconfigured(ws.root), tmp_path / "errors")) as reader:
        sizes = [len(reader.content(f"{project.tip}:{name}")) for name in names]
    assert sizes == [7, 0, 0, 16 << 20, 0, 6]


def test_a_reader_that_was_ended_between_two_questions_starts_again(ws):
    tip, before = Project(ws).tip, set(ProcessTree().descendants())
    with Repository(ws.root) as repository:
        tree = repository.tree_of(tip)
        (git,) = set(ProcessTree().descendants()) - before
        os.kill(git, signal.SIGKILL)
        os.waitid(os.P_PID, git, os.WEXITED | os.WNOWAIT)
        assert repository.tree_of(tip) == tree
    assert set(ProcessTree().descendants()) <= before


def test_objects_that_are_written_later_are_found_and_missing_ones_are_named(ws):
    tip = Project(ws).tip
    with Repository(ws.root) as repository:
        with pytest.raises(GitFailed, match="finds no 1111"):
            repository.parent_of("1" * 40)
        shared = repository.commit(repository.tree_of(tip), tip, "shared\n", 0)
        repository.keep_new_objects_apart()
        apart = repository.commit(repository.tree_of(tip), shared, "apart\n", 0)
        assert (repository.parent_of(apart), repository.parent_of(shared)) == (shared, tip)


def test_a_git_that_complains_at_each_question_still_answers_them_all(ws):
    tip = Project(ws).tip
    for suffix in ("idx", "pack"):
        (ws / f".git/objects/pack/pack-{'0' * 40}.{suffix}").write_text("torn")
    with Repository(ws.root) as repository:
        assert not any(repository.has_commit(f"{number:040}") for number in range(1, 1000))
        assert repository.has_commit(tip)
