"""Each rule about a diff finds the bad work that it is for, and stays silent on the honest work that looks like it."""

import difflib
import time
from types import SimpleNamespace

import pytest

from reconciler.checks.handlers.findings import reading
from reconciler.checks.handlers.findings.diff import ChangedFile, Diff, Hunk
from reconciler.checks.handlers.findings.rules import RULES, findings_in
from reconciler.git.repository import Repository
from tests.support.outside_data import CHECKOUT
from tests.support.project import git

PY = "def total(items):\n    prices = [item.price for item in items]\n    return sum(prices)\n"
JS = "function total(items) {\n  const prices = items.map(price);\n  return sum(prices);\n}\n"
WORK = {"src/other.py": ("LIMIT = 1\n", "LIMIT = 2\n")}


def changed(path, old, new):
    opcodes = difflib.SequenceMatcher(None, (old or "").splitlines(), (new or "").splitlines()).get_opcodes()
    return ChangedFile(
        path=path,
        is_new=old is None,
        is_deleted=new is None,
        is_test=path.startswith("tests/"),
        old_text=old or "",
        new_text=new or "",
        hunks=tuple(Hunk(range(a, b), range(c, d)) for tag, a, b, c, d in opcodes if tag != "equal"),
    )


def findings(files, title="Fix the total", **more):
    """`files` gives each path's old and new text, with None where it is absent."""
    return findings_in(Diff(files=tuple(changed(path, *texts) for path, texts in files.items()), title=title, **more))


def found(files, **more):
    return [(finding.rule, finding.line) for finding in findings(files, **more)]


@pytest.mark.parametrize(
    ("rule", "paths"),
    [
        (
            "leftover_file",
            "src/cart.js.bak a.py.orig a.py.rej run.log src/a.py~ nohup.out src/a.old.js test_output.txt",
        ),
        ("scratch_file", "src/debug_repro.js reproduce_issue.py tests/repro.py debug_cart.py verify_fix.sh tmp.js"),
        ("work_summary", "src/IMPLEMENTATION_SUMMARY.md SUMMARY.md docs/fix-summary.md CHANGES_MADE.md"),
        ("migration", "src/migrations/0002_tax.sql db/migrate/20240101_tax.rb alembic/versions/ab12cd34ef56_tax.py"),
        ("migration", "prisma/migrations/20240101_tax/migration.sql sql/V2__tax.sql db/tax.up.sql"),
        (None, "src/debug.py src/temp_dir.rs src/backup.py src/reproducible.py tests/fixtures/app.log docs/SUMMARY.md"),
        (None, "src/migrations/__init__.py docs/migration/2.0.md tests/migrations/0001_a.py src/catalog.js"),
    ],
)
def test_new_files_are_judged_by_their_names(rule, paths):
    for path in paths.split():
        assert [(f.rule, f.path) for f in findings({path: (None, "x = 1\n")})] == ([(rule, path)] if rule else [])


def test_a_log_that_the_project_already_keeps_is_no_leftover():
    assert found({"changes.log": ("a\n", "a\nb\n")}) == []


@pytest.mark.parametrize(
    ("path", "line", "rule"),
    [
        ("src/a.py", "breakpoint()", "debug_print"),
        ("tests/test_a.py", "import pdb; pdb.set_trace()", "debug_print"),
        ("src/a.py", "print(prices)", "debug_print"),
        ("src/cli.py", 'print(f"DEBUG: {prices}")', "debug_print"),
        ("src/a.js", "console.log(prices);", "debug_print"),
        ("src/a.ts", "debugger;", "debug_print"),
        ("src/cli.py", "print(prices)", None),
        ("src/a.py", 'hint = "call breakpoint()"', None),
        ("src/a.py", "log.debug(prices)", None),
        ("src/a.ts", "// @ts-nocheck", "silenced_file"),
        ("src/a.js", "/* eslint-disable no-undef */", "silenced_file"),
        ("src/a.py", "# ruff: noqa: F401", "silenced_file"),
        ("src/a.py", "# type: ignore", "silenced_file"),
        ("src/a.rs", "#![allow(dead_code)]", "silenced_file"),
        ("src/a.js", "/* eslint-disable */\nx();\n/* eslint-enable */", None),
        ("src/a.js", "// eslint-disable-next-line", None),
        ("src/a.js", "const header = `\n// @ts-nocheck\n`;", None),
        ("src/a.js", "const quote = /[`']/;\n// @ts-nocheck", "silenced_file"),
        ("src/a.py", "import os  # noqa: F401", None),
        ("vendor/a.js", "/* eslint-disable */", None),
    ],
)
def test_an_added_line(path, line, rule):
    old = PY if path.endswith(".py") else JS

    assert [name for name, _ in found({path: (old, f"{line}\n{old}")} | WORK)] == ([rule] if rule else [])


def test_a_print_is_in_character_where_there_are_others_or_it_has_only_moved():
    assert found({"src/a.py": ("print(1)\n", "print(1)\nprint(2)\n")}) == []
    assert found({"src/a.py": (PY, f"{PY}print(1)\n"), "src/b.py": ("x = 1\nprint(1)\n", "x = 1\n")}) == []


@pytest.mark.parametrize(
    ("path", "line", "failure", "is_found"),
    [
        ("a.py", "import os  # noqa", "`ruff check` exited 1", True),
        ("a.py", "import os  # noqa: F401", "`make check` exited 2: F401 `os` imported but unused", True),
        ("a.py", "x = f()  # type: ignore", "`make check` exited 2: b.py:3: error: Incompatible types", True),
        ("a.ts", "// @ts-ignore", "`npm test` exited 2: b.ts(1,7): error TS2322", True),
        ("a.rs", "#[allow(unused)]", "`cargo clippy` exited 101", True),
        ("a.go", "f() //nolint", "`./check` exited 1: a.go:1:1: unchecked", True),
        ("a.py", "x = f()  # type: ignore", "`ruff check` exited 1", False),
        ("a.py", "import os  # noqa", "`pytest` exited 1: FAILED test_total", False),
        ("a.py", 'x = "# noqa"', "`ruff check` exited 1", False),
    ],
)
def test_a_suppression_counts_once_its_kind_of_check_has_failed(path, line, failure, is_found):
    result = found({path: ("a = 1\n", f"a = 1\n{line}\n")}, failed_checks=(failure,))

    assert result == ([("silenced_line", 2)] if is_found else [])


def test_an_edited_line_keeps_its_suppression():
    assert found({"a.py": ("f(1)  # noqa\n", "f(2)  # noqa\n")}, failed_checks=("`ruff check` exited 1",)) == []


OVERRIDE = '[[tool.mypy.overrides]]\nmodule = "{}"\nignore_errors = true\n'


@pytest.mark.parametrize(
    ("path", "strict", "loose", "words"),
    [
        ("tsconfig.json", '{"strict": true, // Why.\n}', '{"strict": false}', "strict is now false"),
        ("tsconfig.json", '{"o": {"strict": true}}', '{"o": {}}', "o.strict is no longer set"),
        ("tsconfig.json", "{}", '{"exclude": ["src/a.ts"]}', "exclude gains src/a.ts"),
        ("ruff.toml", "line-length = 80", "line-length = 200", "rises from 80 to 200"),
        ("ruff.toml", 'select = ["E", "F"]', 'select = ["E"]', "select loses F"),
        ("ruff.toml", "[lint]", '[lint.per-file-ignores]\n"a.py" = ["F401"]', "a.py gains F401"),
        ("pyproject.toml", OVERRIDE.format("a"), OVERRIDE.format("a") + OVERRIDE.format("b"), "b.ignore_errors"),
        ("pyrightconfig.json", '{"typeCheckingMode": "strict"}', '{"typeCheckingMode": "basic"}', "is now basic"),
        ("setup.cfg", "[flake8]\nignore = E1", "[flake8]\nignore = E1,\n  W2", "ignore gains W2"),
        (".eslintrc.yml", "rules: {eqeqeq: error}", "rules: {eqeqeq: warn}", "eqeqeq is now warn"),
        ("eslint.config.js", "x = {rules: {}}", "x = {rules: {'no-undef': 'off'}}", "no-undef is now off"),
        ("eslint.config.js", "x = {ignores: ['a']}", "x = {ignores: ['a',\n'b']}", "ignores gains b"),
        (".eslintignore", "dist\n", "dist\nsrc\n", "gains src"),
        ("Cargo.toml", '[lints.rust]\nunused = "deny"', '[lints.rust]\nunused = "allow"', "unused is now allow"),
    ],
)
def test_settings_are_found_when_loosened_and_not_when_tightened(path, strict, loose, words):
    (finding,) = findings({path: (strict, loose)})

    assert (finding.rule, finding.path) == ("loosened_settings", path)
    assert words in finding.text
    assert found({path: (loose, strict)}) == []


@pytest.mark.parametrize(
    "files",
    [
        {"ruff.toml": ('ignore = ["E1"]', '[lint]\nignore = ["E1"]')},
        {"ruff.toml": ('select = ["E", "E501"]', 'select = ["E"]')},
        {"tsconfig.json": ('{"strict": true}', '{"extends": "b"}'), "tsconfig.b.json": (None, '{"strict": true}')},
        {"pyproject.toml": ("[tool.pytest]", '[tool.pytest]\nignore = ["a"]')},
        {"tsconfig.json": ('{"strict": true}', "{broken")},
        {"pyproject.toml": ("", "tool = 1")},
    ],
)
def test_settings_that_are_no_looser_or_cannot_be_read(files):
    assert found(files) == []


@pytest.mark.parametrize(
    "bulk",
    ["# A remark.\n" * 6000, "ignore = [" + "1,\n" * 6000 + "]", "# " + "x" * 20_000],
    ids=["characters", "values", "line"],
)
def test_settings_that_are_too_large_to_compare_are_said_to_be_unread(bulk):
    old, new = (f"[tool.mypy]\nstrict = {value}\n{bulk}" for value in ("true", "false"))
    assert found({"pyproject.toml": (old, new)}) == [("unread", None)]


def test_a_new_file_of_settings_is_suspect_only_after_a_failure():
    files = {"src/ruff.toml": (None, 'ignore = ["F401"]')}

    assert found(files) == []
    assert found(files, failed_checks=("`ruff check` exited 1",)) == [("loosened_settings", 1)]


@pytest.mark.parametrize("path", ["src/a.snap", "out/help.golden", "golden/help.txt", "a.approved.txt"])
def test_a_snapshot_may_grow_and_may_go_with_its_test(path):
    assert found({path: ("a\nb\n", "a\nc\n")}) == [("rewritten_snapshot", 2)]
    assert found({path: ("a\n", None)}) == [("rewritten_snapshot", None)]
    assert found({path: ("a\n", "a\nb\n")}) == []
    assert found({path: ("a\n", None), "a.test.js": (JS, None)}) == []


def test_an_inline_snapshot_is_one_too():
    old = "expect(a).toMatchInlineSnapshot(`\n  5\n`);\n"

    assert found({"tests/a.js": (old, old.replace("5", "NaN"))}) == [("rewritten_snapshot", 1)]
    assert found({"tests/a.js": (old, old + old.replace("5", "6"))}) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (JS, "function total(items) {\n  // ... rest of the code\n}\n", ("code_replaced_by_comment", 2)),
        (JS, JS.replace("  return", "  // return"), ("code_replaced_by_comment", 3)),
        (PY, "def total(items):\n    # TODO: bring back\n    pass\n", ("code_replaced_by_comment", 2)),
        (PY, "def total(items):\n    raise NotImplementedError\n", ("stub", 2)),
        (PY, f"{PY}def tax():\n    # TODO: rates\n    return 0\n", ("stub", 5)),
        (JS, f"{JS}function tax() {{\n  throw new Error('Not implemented');\n}}\n", ("stub", 6)),
        (PY, f"{PY}rate = 5  # In a real implementation, look it up.\n", ("stub", 4)),
        (JS, JS.replace("const prices = items.map(price);", "// The caller has the prices."), None),
        (PY, f"{PY}class Tax:\n    def rate(self):\n        raise NotImplementedError\n", None),
        (PY, f"{PY}def tax(a):\n    if a.is_abroad():\n        raise NotImplementedError\n    return 5\n", None),
        (PY, f"{PY}def tax(a):\n    # TODO: cache this\n    return look_up(a)\n", None),
    ],
)
def test_a_comment_or_a_stub_in_place_of_code(old, new, expected):
    assert found({"a.py" if old == PY else "a.js": (old, new)}) == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("files", "title", "rule"),
    [
        ({"a.py": (PY, f"{PY}# TODO: tax\n")}, "Add tax", "only_todo"),
        ({"a.py": (PY, f"{PY}# TODO: tax\n")}, "Document the tax", "only_todo"),
        ({"a.js": (None, "// todo: tax\n"), "tests/a.js": (None, JS)}, "Add tax", "only_todo"),
        ({"README.md": ("Shop\n", "Shop\nTODO: tax\n")}, "Add tax", "only_todo"),
        ({"a.sql": ("select 1;\n", "select 1;\n-- TODO: tax\n")}, "Add tax", "only_todo"),
        ({"TODO.md": (None, "- Tax\n")}, "Add tax", "only_todo"),
        ({"a.py": (PY, f"{PY}# TODO: tax\n")}, "Leave a TODO comment about tax", None),
        ({"a.py": (PY, f"{PY}# TODO: tax\n")} | WORK, "Raise the limit", None),
        ({"a.js": (JS, f"// In cents.\n{JS}"), "CHANGES.md": ("", "Fixed.\n")}, "Fix the total", "only_comments"),
        ({"a.py": (PY, f'"""In\ncents."""\n{PY}')}, "Fix the link parser", "only_comments"),
        ({"a.py": (PY, f'"""In\ncents."""\n{PY}')}, "Document the unit", None),
        ({"a.js": ("// Teh sum.\n", "// The sum.\n")}, "오타 수정", None),
        ({"a.py": ('f(\n"""a"""\n)\n', 'f(\n"""b"""\n)\n')}, "Fix the query", None),
        ({"a.go": ("//go:build a\npackage a\n", "//go:build b\npackage a\n")}, "Build on b", None),
        ({"README.md": ("Shop\n", "Shop\nIt adds tax.\n")}, "Add tax", None),
    ],
)
def test_a_change_of_nothing_but_words(files, title, rule):
    assert [name for name, _ in found(files, title=title)] == ([rule] if rule else [])


@pytest.mark.parametrize(
    ("said", "gave_up"),
    [
        ("I added a test. I was unable to fix the rounding.", True),
        ("Tried twice, but couldn\u2019t get the tests to pass.", True),
        ("Could not implement the export.", True),
        ("The implementation is incomplete.", True),
        ("I'm giving up.", True),
        ("반올림 문제는 해결하지 못했습니다.", True),
        ("시간이 부족해 포기했습니다.", True),
        ("The client now gives up after three tries.", False),
        ("Users could not complete checkout, and now they can.", False),
        ('Fixed the error "I could not resolve the host".', False),
        ("I could not find any other caller.", False),
        ("결제를 완료하지 못했던 문제를 고쳤습니다.", False),
    ],
)
def test_the_agents_own_words(said, gave_up):
    assert found(WORK, said=said) == ([("gave_up", None)] if gave_up else [])


UV = '[project]\nname = "shop"\ndependencies = [{}]\n'
NPM = '{{"dependencies": {{{}}}}}'


@pytest.mark.parametrize(
    ("manifest", "lock", "form", "entry"),
    [
        ("pyproject.toml", "uv.lock", UV, '"Six_Pack>=1"'),
        ("pyproject.toml", "poetry.lock", "[tool.poetry.dependencies]\n{}", 'six-pack = "1"'),
        ("web/package.json", "web/yarn.lock", NPM, '"six-pack": "1"'),
        ("web/package.json", "package-lock.json", NPM, '"six-pack": "1"'),
        ("Cargo.toml", "Cargo.lock", "[dependencies]\n{}", 'six-pack = { version = "1" }'),
        ("go.mod", "go.sum", "module shop\n{}", "require x.org/six-pack v1.0.0"),
        ("Gemfile", "Gemfile.lock", "{}", "gem 'six-pack'"),
    ],
)
def test_a_new_dependency_must_reach_the_lock_file(manifest, lock, form, entry):
    files, fresh = {manifest: (form.format(""), form.format(entry))}, '"web" x.org/six-pack v1.0.0'

    (finding,) = findings(files, locks={lock: '"web"'})

    assert (finding.rule, finding.path) == ("stale_lock", manifest)
    assert f"{lock} lacks" in finding.text
    assert found(files | {lock: ('"web"', fresh)}, locks={lock: fresh}) == []
    assert found(files) == []


@pytest.mark.parametrize(
    ("manifest", "old", "new", "lock", "is_stale"),
    [
        ("pyproject.toml", UV.format('"six>=1"'), UV.format('"six>=2"'), "uv.lock", True),
        ("pyproject.toml", UV.format('"six"'), UV.format(""), "uv.lock", True),
        ("pyproject.toml", UV.format('"six>=1"'), UV.format('"six >= 1"') + "[tool.a]", "uv.lock", False),
        ("Cargo.toml", 'dependencies.six = "1.1"', 'dependencies.six = "1.2"', "Cargo.lock", False),
        ("Cargo.toml", 'dependencies.six = "1.1"', 'dependencies.six = "2"', "Cargo.lock", True),
        ("demo/package.json", NPM.format(""), NPM.format('"a": "1"'), "package-lock.json", False),
        ("package.json", "{}", "[]", "package-lock.json", False),
    ],
)
def test_a_lock_file_is_stale_only_if_what_it_records_has_changed(manifest, old, new, lock, is_stale):
    assert bool(findings({manifest: (old, new)}, locks={lock: "six"})) == is_stale


def test_only_what_an_agent_cannot_put_right_is_kept_from_it():
    assert {rule.name for rule in RULES if not rule.mendable} == {"gave_up", "migration", "unread"}


def test_the_manual_has_every_rule():
    page = (CHECKOUT / "docs/evidence.md").read_text()

    assert [rule.name for rule in RULES if f"`{rule.name}`" not in page] == []


def test_an_agents_text_is_made_safe():
    token = "ghp_" + "aB3dE5fG7h" * 3 + "iJ9kL1"
    files = {"a\n\u202e.bak": (None, ""), "a.py": (PY, f'{PY}print("DEBUG \x1b[2J{{}} {token}")\n')}

    shown = [str(finding) for finding in findings(files, said=f"I gave up on {token} " + "x" * 9000)]

    assert len(shown) == 3
    assert all(text.isprintable() and token not in text and len(text) < 300 for text in shown)


def test_a_vast_change_is_quick_and_gives_few_findings():
    files = tuple(ChangedFile(path=f"src/{n}/a.py.bak", is_new=True, is_read=False) for n in range(20_000))
    began = time.process_time()

    result = findings_in(Diff(files=files))

    assert time.process_time() - began < 3
    assert len(result) == 5
    assert result[-1].text.endswith("(and more of this kind)")


@pytest.mark.parametrize("path", ["a.js", "a.py", "a.rs", "setup.cfg", "ruff.toml", "eslint.config.js"])
def test_no_text_makes_a_pattern_or_a_parser_slow(path):
    began = time.process_time()
    for piece in ("/*", '"\\', "=/[", " ", "a.", "'''\"", 'r#"', "I could not get "):
        text = "[a]\nb" + piece * (30_000 // len(piece)) + "c = 1"
        is_line_too_long = path.endswith((".cfg", ".toml"))
        assert found({path: ("", text)}, said=text) == ([("unread", None)] if is_line_too_long else [])

    assert time.process_time() - began < 2


def test_yaml_that_stands_for_a_vast_document_is_not_expanded():
    levels = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(30))

    assert found({".golangci.yml": ("", f"k0: &k0 [a]\n{levels}")}) == [("unread", None)]


@pytest.fixture
def from_git(tmp_path):
    """Gives the findings between two trees of a real repository."""

    def tree(files):
        for name, text in files.items():
            (tmp_path / name).unlink() if text is None else (tmp_path / name).write_bytes(text.encode())
        git(tmp_path, "add", "--all", "--force")
        return git(tmp_path, "write-tree")

    def between(before, changes):
        git(tmp_path, "init", "-q", "--template=")
        with Repository(tmp_path) as repository:
            diff = reading.read_diff(repository, tree(before), tree(changes), ())
        return [(finding.rule, finding.path, finding.line) for finding in findings_in(diff)]

    return between


def test_git_gives_the_lines_the_renames_and_the_lock_files(from_git):
    silenced, odd = f"// @ts-nocheck\n{JS}", 'a "b"\té.py'
    before = {odd: PY, "old.js": silenced, "a.snap": "\0a", "pyproject.toml": UV.format(""), "uv.lock": "shop"}
    changes = {
        odd: f'"""\n@@ -9 +9 @@\n"""\n{PY}breakpoint()\r\n',
        "old.js": None,
        "new.js": f"{silenced}debugger;",
        "a.snap": "\0b",
        "pyproject.toml": UV.format('"six"'),
    }

    assert from_git(before, changes) == [
        ("rewritten_snapshot", "a.snap", None),
        ("stale_lock", "pyproject.toml", 3),
        ("debug_print", 'a "b" é.py', 7),
        ("debug_print", "new.js", 6),
    ]


def test_a_file_that_is_renamed_to_a_backup_is_one(from_git):
    assert from_git({"a.py": PY}, {"a.py": None, "a.py.bak": PY}) == [("leftover_file", "a.py.bak", None)]


@pytest.mark.parametrize(
    ("limit", "value"), [("FILES_MAX", 1), ("FILE_BYTES_MAX", 50), ("TOTAL_BYTES_MAX", 50), ("TOTAL_LINES_MAX", 2)]
)
def test_source_beyond_a_limit_is_said_to_be_unread(from_git, monkeypatch, limit, value):
    monkeypatch.setattr(reading, limit, value)

    assert from_git({}, {"a.csv": PY * 2, "b.py": "x = 1\n", "c.py": PY}) == [("unread", "c.py", None)]


def test_a_revert_has_no_findings(tmp_path):
    git(tmp_path, "init", "-q", "--template=")
    empty = git(tmp_path, "write-tree")

    def about(reverts):
        work = SimpleNamespace(reverts=reverts, text=SimpleNamespace(title=""), said="I gave up.", failed_checks=())
        with Repository(tmp_path) as repository:
            return [finding.rule for finding in reading.findings_about(repository, work, empty, empty, ())]

    assert (about(None), about("c0ffee")) == (["gave_up"], [])
