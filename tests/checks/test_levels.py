"""Levels of evidence from the real pytest and the real `node --test`, with no setting but `verify`."""

import json
import shutil
import sys

import pytest

from tests.support.project import Project

_SCOPE = {"paths": ["src/**", "tests/**", "README.md"]}
_PYTHON = {
    "src/cart.py": "def total(prices):\n    return sum(prices[1:])\n",
    "tests/test_cart.py": "import pytest\nfrom src import cart\ndef test_empty():\n    assert cart.total([]) == 0\n",
}
_FIX = "sed -i 's/.1:.//' src/cart.py"
_PYTEST = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q"]


def _test(body="assert cart.total([2]) == 2", mark=""):
    return f"printf '{mark}\\ndef test_one():\\n    {body}\\n' >> tests/test_cart.py"


def _python_project(ws, **repository):
    project = Project(ws, _PYTHON)
    ws.configure(repository={"verify": [_PYTEST]} | repository)
    return project


def _once(script):
    """The agent does nothing when it is told of its findings."""
    return f"[ $RECONCILE_ATTEMPT != 1 ] || {{ {script}; }}"


def _seen(task):
    return task["state"], task["evidence"]["level"], [finding["rule"] for finding in task["evidence"]["findings"]]


def test_a_fix_lands_with_its_test_and_the_morning_says_so(ws):
    project = _python_project(ws)

    fix = project.run(f"{_FIX}; {_test()}", "tiered", scope=_SCOPE)
    project.run("echo Words. > README.md", "tiered", name="docs", scope=_SCOPE)

    assert _seen(fix) == ("done", "proven", [])
    assert fix["evidence"]["tests"] == {"passed": 2, "failed": 0, "skipped": 0, "added": 1}
    landed = [(each["id"], each["evidence"]["level"], each["files"]) for each in ws.json("digest")["landed"]]
    assert landed == [("docs", "passing", ["README.md"]), ("t", "proven", ["src/cart.py", "tests/test_cart.py"])]
    digest = ws.cli("digest").out
    assert "proven: 1 test added, which fails without it; 2 pass" in digest
    assert digest.count("pytest") == 1
    # The first change's results were the second one's baseline.
    assert ws.cli("logs", "docs", "--checks").out.count("$ env") == 1


@pytest.mark.parametrize(
    ("script", "level", "rules"),
    [
        (_FIX, "passing", []),
        (f"{_FIX}; {_test(mark='@pytest.mark.skip')}", "passing", ["new_test_not_run"]),
        (f"echo 'def new(): return 1' >> src/cart.py; {_test('cart.new()')}", "proven", ["test_asserts_nothing"]),
        (f"{_FIX}; echo 'import os; os._exit(0)' >> src/cart.py", "passing", ["no_report"]),
    ],
    ids=["no test", "skipped", "no assertion", "early exit"],
)
def test_work_that_only_passes_asks(ws, script, level, rules):
    task = _python_project(ws).run(_once(script), "tiered", scope=_SCOPE)

    assert _seen(task) == ("awaiting_approval", level, rules)


@pytest.mark.sampled(0)
@pytest.mark.parametrize(
    ("more", "whole_runs"), [("true", 1), ("echo > tests/conftest.py", 3)], ids=["tests alone", "a fixture too"]
)
def test_the_whole_suite_runs_once_unless_every_test_is_concerned(ws, more, whole_runs):
    project = _python_project(ws)
    project.run("echo Words. > README.md", "tiered", name="docs", scope=_SCOPE)

    task = project.run(f"{_FIX}; {_test()}; {more}", "tiered", scope=_SCOPE)

    assert _seen(task) == ("done", "proven", [])
    assert ws.cli("logs", "t", "--checks").out.count("pytest -q\n") == whole_runs


def test_a_failure_names_its_tests_to_the_agent(ws):
    project = _python_project(ws)

    task = project.run(_once(_test()), "tiered", scope=_SCOPE)

    assert "failed: tests.test_cart::test_one" in task["reason"]
    assert "Failed: tests.test_cart::test_one" in project.prompt(2)


def test_a_try_at_mending_that_breaks_the_checks_leaves_the_earlier_change(ws):
    project = _python_project(ws)
    first = f"{_FIX}; {_test(mark='@pytest.mark.skip')}"
    script = f"if [ $RECONCILE_ATTEMPT = 1 ]; then {first}; else echo '(' >> src/cart.py; fi"

    task = project.run(script, "tiered", scope=_SCOPE, attempts=1)

    assert (_seen(task), task["attempt"]) == (("awaiting_approval", "passing", ["new_test_not_run"]), 2)
    assert "test_one is new, and is skipped" in project.prompt(2)
    ws.cli("approve", "t")
    assert project.settled()["state"] == "done"
    assert project.read("src/cart.py") == "def total(prices):\n    return sum(prices)"


def test_each_change_of_a_batch_is_proven_on_its_own_parent(ws):
    project = _python_project(ws, queue={"batch": 3})
    for name, claim in (("a", "a.X == 1"), ("b", "b.X == 1"), ("c", "1")):
        imports = "" if name == "c" else f"from src import {name}"
        test = f"printf '{imports}\\ndef test_{name}():\\n    assert {claim}\\n' > tests/test_{name}.py"
        file = project.task_file(name, f"echo 'X = 1' > src/{name}.py; {test}", "tiered", scope=_SCOPE)
        ws.cli("dispatch", file, "--team", "dev", "--queue")

    ws.settle()

    tasks = [ws.show(name) for name in "abc"]
    assert [_seen(task)[:2] for task in tasks] == [*[("done", "proven")] * 2, ("awaiting_approval", "passing")]
    assert "1 test added, which fails without it only because a name is missing" in tasks[0]["evidence"]["text"]


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_nodes_own_runner_is_counted_behind_npm(ws):
    test = "require('node:test')('{}', () => require('node:assert').equal(require('../src/n'), {}));"
    package = json.dumps({"scripts": {"test": "node --test"}})
    project = Project(
        ws,
        {
            "package.json": package,
            "src/n.js": "module.exports = 1;\n",
            "tests/a.test.js": test.format("is set", "require('../src/n')"),
        },
    )
    ws.configure(repository={"verify": [["npm", "test"]]})

    task = project.run(
        f'echo "module.exports = 2;" > src/n.js; echo "{test.format("is two", 2)}" > tests/b.test.js',
        "tiered",
        scope=_SCOPE,
    )

    assert _seen(task) == ("done", "proven", [])
    assert (task["evidence"]["text"], task["evidence"]["proof"]["names"]) == (
        "proven: 1 test added, which fails without it; 2 pass",
        ["is two"],
    )
