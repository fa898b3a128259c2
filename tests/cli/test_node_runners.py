"""How `init` gets a report out of the `test` script of a package.json."""

import json
import shlex
import subprocess

import pytest

from reconciler.checks.handlers.junit import counts_of
from reconciler.checks.handlers.runners import Reports
from reconciler.cli.project_kinds import kinds_of
from tests.support.crashing import THOROUGH

VITEST = "--reporter=default --reporter=junit --outputFile.junit=.git/junit-vitest.xml"
MOCHA = "--reporter xunit --reporter-option output=.git/junit-mocha.xml"


def kind_of(folder, scripts, lock="package-lock.json", **more):
    (folder / "test/support").mkdir(parents=True)
    (folder / "package.json").write_text(json.dumps({"scripts": scripts, **more}))
    (folder / lock).touch()
    return kinds_of(folder)[0]


@pytest.mark.parametrize(
    ("scripts", "lock", "verify"),
    [
        ({"test": "vitest"}, "package-lock.json", f"npm test -- --run {VITEST}"),
        ({"test": "tsc && cross-env A=1 vitest run"}, "pnpm-lock.yaml", f"pnpm run test {VITEST}"),
        ({"test": "npm run unit", "unit": "vitest run"}, "package-lock.json", f"npm test -- -- {VITEST}"),
        ({"test": "yarn unit", "unit": "vitest run"}, "yarn.lock", f"yarn run test {VITEST}"),
    ],
)
def test_the_options_reach_the_runner_with_which_the_script_ends(tmp_path, scripts, lock, verify):
    assert list(map(shlex.join, kind_of(tmp_path, scripts, lock).verify)) == [verify]


@pytest.mark.parametrize(
    "script", ["vitest && eslint .", "mocha | tee log", "echo mocha", "npm test", "mocha '", "vitest --outputFile=a"]
)
def test_a_script_that_they_would_break_is_left_as_it_is(tmp_path, script):
    kind = kind_of(tmp_path, {"test": script})

    assert (kind.verify, kind.reports, "exit codes decide" in kind.notes[0]) == ([["npm", "test"]], (), True)


def test_select_has_the_scripts_options_and_not_its_tests(tmp_path):
    kind = kind_of(tmp_path, {"test": "A=1 nyc mocha --require test/support --check-leaks test/ 'src/*.spec.js'"})

    assert shlex.join(kind.select) == f"env A=1 npm exec --no -- mocha --require test/support --check-leaks {MOCHA}"


@pytest.mark.parametrize(
    "scripts",
    [
        {"test": "tsc && mocha"},
        {"test": "mocha", "pretest": "tsc"},
        {"test": "mocha", "build": "tsc"},
        {"test": "node --import tsx node_modules/.bin/mocha"},
        {"test": "mocha $OPTIONS"},
    ],
)
def test_there_is_no_select_where_the_runner_alone_would_not_do_the_same(tmp_path, scripts):
    kind = kind_of(tmp_path, scripts)

    assert (kind.reports, kind.select) == ((".git/junit-mocha.xml",), None)


@pytest.mark.skipif(not THOROUGH, reason="it installs the runners")
@pytest.mark.parametrize(
    ("script", "packages"),
    [
        ("mocha test/", {"mocha": "11"}),
        ("vitest --globals", {"vitest": "4"}),
        ("jest", {"jest": "30", "jest-junit": "16"}),
    ],
)
def test_the_real_runner_leaves_its_report_and_says_why_a_test_failed(tmp_path, script, packages):
    kind = kind_of(tmp_path, {"test": script}, lock="none", devDependencies=packages)
    (tmp_path / "test/a.test.js").write_text("it('passes', () => {}); it.skip('waits', () => {})")
    (tmp_path / "test/b.test.js").write_text("it('fails', () => { throw new Error('the reason') })")
    subprocess.run(kind.setup[0], cwd=tmp_path, check=True, capture_output=True)

    def outcome(command):
        reports = Reports(tmp_path, tuple(command), kind.reports)
        done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True)
        return done.returncode, str(counts_of(reports.read())), "the reason" in done.stdout + done.stderr

    assert outcome(kind.verify[0]) == (1, "1 pass, 1 failed, 1 skipped", True)
    assert outcome([*kind.select, "test/a.test.js"]) == (0, "1 pass, 1 skipped", False)
