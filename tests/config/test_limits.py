"""Each limit; the large ones in a process with a cap on memory and CPU time. The slower cases are in the benchmark."""

import os

import pytest

from reconciler.config.limits import NESTING_MAX, PROMPT_BYTES_MAX
from tests.benchmarks.input_limits import CASES, validate_capped
from tests.config.samples import PIPELINE, PROMPT, edited, summary


def test_ten_thousand_steps_are_valid(tmp_path):
    assert validate_capped(tmp_path, CASES["10,000 steps, one template"]())[:2] == (0, "")


@pytest.mark.parametrize("name", ["9 MiB file", "alias bomb", "merge bomb", "10,000 steps, all wrong"])
def test_past_a_limit_it_is_named(tmp_path, name):
    code, errors, _ = validate_capped(tmp_path, CASES[name]())
    assert code == 1
    assert "the limit of" in errors.splitlines()[-1]


def nested(levels, inner="a"):
    return "[" * levels + inner + "]" * levels


@pytest.mark.parametrize(
    ("extra", "valid"),
    [
        (f"x-a: {nested(NESTING_MAX)}", True),
        (f"x-a: {nested(NESTING_MAX + 1)}", False),
        (f"x-a: {nested(2000)}", False),
        (f"x-a: &a {nested(20)}\nx-b: {nested(NESTING_MAX - 20, '*a')}", True),
        (f"x-a: &a {nested(20)}\nx-b: {nested(NESTING_MAX - 19, '*a')}", False),
        (f"x-a: [{'a,' * 50_000}]", True),
        (f"x-a: [{'a,' * 50_001}]", False),
        (f"x-a: &a {'a' * 100_000}\nx-b: [{'*a,' * 400}]", False),
    ],
    ids=lambda value: str(value)[:12],
)
def test_nesting_entries_and_expansion(load, extra, valid):
    assert [finding.rule for finding in load(PIPELINE + extra).findings] == ([] if valid else ["limit"])


def test_an_alias_cannot_hold_itself(load):
    assert summary(load(PIPELINE + "x-a: &a [*a]")) == [(21, "yaml")]


def test_many_warnings_do_not_make_a_file_invalid(load):
    file = load(PIPELINE + "x-a:\n" + "- see #1\n" * 1500)
    assert (file.valid, len(file.findings)) == (True, 1000)


def test_many_errors_never_make_a_file_valid(load):
    file = load(edited("[draft]", f"[{'_,' * 20_000}]"))
    assert (file.valid, file.findings[-1].rule) == (False, "limit")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_text("a" * (PROMPT_BYTES_MAX + 1)), "larger than the limit"),
        (lambda path: path.write_text("\n"), "is empty"),
    ],
)
def test_a_template_that_cannot_be_taken(ws, load, make, words):
    make(ws / "t.md")
    [finding] = load(edited(PROMPT, "task_file: t.md")).findings
    assert words in finding.message


def test_a_fifo_blocks_neither_dispatch_nor_the_settings(ws):
    os.mkfifo(ws / "task.md")
    assert "not a regular file" in ws.cli("dispatch", ws / "task.md", "--team", "script", code=1).err
    (ws / "task.md").replace(ws / "reconciler.yaml")
    assert "reconciler.yaml" in ws.cli(code=1).err
