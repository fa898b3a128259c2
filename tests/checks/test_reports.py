"""Reading JUnit XML, and comparing a change's results with the target's."""

import pytest

from reconciler.checks.handlers import junit
from reconciler.checks.handlers.comparing import TestsCompared
from reconciler.checks.handlers.file_kinds import holds_tests, is_documentation
from reconciler.checks.handlers.runners import Reports, only_these_files
from reconciler.checks.handlers.sources import source_of
from reconciler.files import Unreadable

_INSIDE = {"": "", "s": "<skipped/>", "x": '<skipped type="pytest.xfail"/>', "f": "<failure/>"}


@pytest.fixture
def results(tmp_path):
    def read(tests):
        """Each test is written as `class.name`, with `:s`, `:x` or `:f` unless it passed."""
        parts = ((*test.partition(":")[0].split("."), test.partition(":")[2]) for test in tests.split())
        cases = (f'<testcase classname="{group}" name="{name}">{_INSIDE[how]}</testcase>' for group, name, how in parts)
        (tmp_path / "r.xml").write_text(f"<testsuites><testsuite>{''.join(cases)}</testsuite></testsuites>")
        return junit.read_reports([tmp_path / "r.xml"], tmp_path)

    return read


@pytest.mark.parametrize(
    ("after", "rules", "added"),
    [
        ("a.one a.two b.old:s", [], 0),
        ("a.one a.two a.three b.old:s", [], 1),
        ("a.one a.renamed b.old:s", [], 0),
        ("a.one c.two b.old:s", [], 0),
        ("a.one a.two", [], 0),
        ("a.one b.old:s", ["test_gone"], 0),
        ("a.one b.old:s c.other", ["test_gone"], 1),
        ("a.one a.two:s b.old:s", ["test_skipped"], 0),
        ("a.one a.renamed:s b.old:s", ["test_skipped"], 0),
        ("a.one a.two:x b.old:s", ["test_expected_to_fail"], 0),
        ("a.one a.two a.three:s b.old:s", ["new_test_not_run"], 1),
        ("a.one a.two a.three:x b.old:s", ["new_test_not_run"], 1),
        ("a.one a.two:f b.old:s", ["test_failed"], 0),
        ("", ["test_gone", "no_test_ran"], 0),
    ],
)
def test_what_is_found_beside_the_targets_results(results, after, rules, added):
    compared = TestsCompared(results("a.one a.two b.old:s"), results(after), {}, {})

    assert ([finding.rule for finding in compared.findings()], len(compared.new)) == (rules, added)


_BODY = "() => {\n  assert.equal(total([2, 3]), 5)\n})\n"


@pytest.mark.parametrize(
    ("new_texts", "rules"),
    [
        ({"a.js": f"test('new', {_BODY}"}, []),
        ({"a.js": "", "b.js": f"test('new', {_BODY}"}, ["test_gone"]),
        ({"a.js": "test('new', () => assert.ok(true))"}, ["test_gone"]),
    ],
)
def test_a_new_test_takes_the_place_of_one_that_is_gone_only_in_its_file_and_with_its_body(results, new_texts, rules):
    compared = TestsCompared(results("test.old"), results("test.new"), {"a.js": f"test('old', {_BODY}"}, new_texts)

    assert [finding.rule for finding in compared.findings()] == rules


@pytest.mark.parametrize(
    ("file", "text", "asserts"),
    [
        ("a.py", "def t():\n    from valid import checked\n    validated()", False),
        ("a.py", "def t():\n    with pytest.raises(E): f()", True),
        ("a.py", "def same(a):\n    assert a\ndef t():\n    same(f())", True),
        ("a.js", "test('t', () => { const assert = require('node:assert'); f() })", False),
        ("a.js", "test('t', () => { require('node:assert'); f() })\ntest('u', () => assert(1))", False),
        ("a.js", "it('t', (done) => request(app).expect(200, done))", True),
    ],
)
def test_whether_a_test_asserts_anything(file, text, asserts):
    assert source_of(junit.TestResult(group="", name="t", status="passed"), {file: text}).asserts is asserts


_LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))


@pytest.mark.parametrize(
    "text",
    [
        "<testsuite><testcase",
        '<?xml version="1.0" encoding="nonsense"?><testsuite/>',
        f'<!DOCTYPE t [<!ENTITY e0 "ha">{_LAUGHS}]><testsuite name="&e9;"/>',
        '<!DOCTYPE t [<!ENTITY x SYSTEM "other.xml">]><testsuite>&x;</testsuite>',
    ],
)
def test_a_report_that_cannot_be_trusted_is_refused(tmp_path, text):
    (tmp_path / "r.xml").write_text(text)

    with pytest.raises(Unreadable, match="not well-formed"):
        junit.read_reports([tmp_path / "r.xml"], tmp_path)


def test_a_report_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "r.xml", "wb") as file:
        file.truncate(junit.REPORT_BYTES_MAX + 1)

    with pytest.raises(Unreadable, match="limit"):
        junit.read_reports([tmp_path / "r.xml"], tmp_path)


def test_only_a_report_that_the_command_has_written_in_the_checkout_counts(tmp_path):
    checkout, report = tmp_path / "checkout", '<testsuite><testcase name="a"/></testsuite>'
    checkout.mkdir()
    (checkout / "committed.xml").write_text(report)
    (tmp_path / "outside.xml").write_text(report)
    reports = Reports(checkout, ("true",), ("**/*.xml",))
    (checkout / "link.xml").symlink_to(tmp_path / "outside.xml")
    assert reports.read() is None

    (checkout / "new.xml").write_text(report)

    assert [str(result) for result in reports.read().values()] == ["a"]


@pytest.mark.parametrize(
    ("command", "file", "chosen"),
    [
        ("uv run pytest -q tests", "tests/test_a.py", "uv run pytest -q tests/test_a.py"),
        ("pytest --ignore tests/slow tests/", "tests/test_a.py", "pytest --ignore tests/slow tests/test_a.py"),
        ("node --test tests/", "tests/a.js", "node --test tests/a.js"),
        ("pytest", "tests/cases.py", None),
        ("make test", "tests/test_a.py", None),
    ],
)
def test_a_known_runner_is_given_only_the_chosen_files(command, file, chosen):
    argv = only_these_files(tuple(command.split()), [file], lambda path: path.startswith("tests/"))

    assert (argv and " ".join(argv)) == chosen


def test_what_counts_as_documentation_and_as_a_file_of_tests():
    prose = ["README.md", "docs/a/b.rst", "docs/notes.txt", "LICENSE", "docs/shot.png"]
    others = ["docs/conf.py", "docs/requirements.txt", "CMakeLists.txt", "AGENTS.md", "a/CLAUDE.md", ".claude/x.md"]
    tests, support = ["tests/test_utils.py", "test/app.js"], ["tests/conftest.py", "test/support/a.js", "tests/a.json"]

    assert list(filter(is_documentation, prose + others)) == prose
    assert list(filter(holds_tests, tests + support)) == tests
