import json
import os
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.agents.tool_rules import tool_rules
from reconciler.config.compiled import Scope
from reconciler.hooks.pre_tool_use import Denied, check
from tests.support.workspace import RECONCILE

COMMANDS = ("pytest", "git status", "npm run test:*", "echo", "tee", "rm", "*lint")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("hook") / "clone"
    (clone / "src").mkdir(parents=True)
    (clone / "src/out").symlink_to("../ops")
    return clone


def rules_for(clone, commands=COMMANDS, *, sandboxed=False):
    scope = Scope(paths=("src/", "*.md"), forbidden_paths=("src/cron/**",), commands=commands, merge_policy="auto")
    return tool_rules(scope, clone, [clone.parent / "exchange"], sandboxed=sandboxed)


def allows(rules, tool, **arguments):
    try:
        check(rules, {"tool_name": tool, "tool_input": arguments, "cwd": rules["workdir"]})
    except Denied:
        return False
    return True


@pytest.mark.parametrize(
    "line",
    [
        *("pytest -q tests/*.py 2>&1", "git status --short && npm run test:unit | tee src/log", "cd src; echo a > b"),
        *("echo 'a; curl x' > /dev/null", 'echo {} > "$RECONCILE_RESULT"', "(cd src); echo a > README.md", "rm stray"),
    ],
)
def test_lines_within_the_scope_pass(clone, line):
    assert allows(rules_for(clone), "Bash", command=line)


@pytest.mark.parametrize(
    "line",
    [
        *("crontab -r", "git push", "git", "pytester", "./pytest", "PATH=. pytest", "X=lint crontab -r", "$X"),
        *("pytest; crontab -r", "echo $(crontab -r)", "echo `crontab -r`", "echo <(crontab -r)", "sh -c pytest"),
        *("if pytest; then crontab -r; fi", "echo a > ops/job", "cd src && echo a >> cron/job", "echo a | tee ops/job"),
        *("rm -f src/cron/job", "> ops/job", "(cd src); echo a > b", "echo a &> ../up"),
    ],
)
def test_lines_beyond_it_are_denied(clone, line):
    assert not allows(rules_for(clone), "Bash", command=line)


@given(
    st.lists(st.sampled_from(["pytest -q", "git status", "echo 'a && b'"]), max_size=4),
    st.sampled_from([";", " && ", "||", " | ", "\n", " & "]),
    st.sampled_from(["{}", "({})", "echo $({})", 'echo "a $({}) b"', "echo >({})", "cd $({})"]),
    st.integers(0, 4),
)
def test_one_unlisted_command_anywhere_denies_the_line(clone, others, separator, wrapping, position):
    def line(command):
        return separator.join([*others[:position], wrapping.format(command), *others[position:]])

    assert allows(rules_for(clone), "Bash", command=line("pytest"))
    assert not allows(rules_for(clone), "Bash", command=line("crontab -r"))


@given(st.text().filter(lambda text: "\0" not in text))
def test_quoted_text_is_only_text(clone, text):
    assert allows(rules_for(clone), "Bash", command=f"echo {shlex.quote(text)}")


def test_no_list_allows_any_command_and_an_empty_list_none(clone):
    assert allows(rules_for(clone, None), "Bash", command="make `date`")
    assert not allows(rules_for(clone, None), "Bash", command="make > ops/job")
    assert not allows(rules_for(clone, ()), "Bash", command="pytest")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *((path, True) for path in ("src/a.py", "src/.한글/a.py", "README.md", "../exchange/result.json")),
        *((path, False) for path in ("ops/job", "src/cron/job", "src/../ops/job", "src/out/job", "docs/a.md")),
        *((path, False) for path in ("../clone2/src/a.py", "../../reconciler.yaml", "/etc/a.md")),
    ],
)
def test_writes(clone, path, expected):
    for rules in (rules_for(clone), rules_for(clone, sandboxed=True)):
        assert allows(rules, "Write", file_path=str(clone / path)) is expected
        assert allows(rules, "NotebookEdit", notebook_path=path) is expected


def test_tmp_is_scratch_only_where_it_is_private(clone):
    assert allows(rules_for(clone, sandboxed=True), "Write", file_path="/tmp/try.py")
    assert not allows(rules_for(clone), "Write", file_path="/tmp/try.py")


def run_hook(call, *python_options, **variables):
    argv = [sys.executable, *python_options, *RECONCILE[1:], "hook", "pre-tool-use"]
    return subprocess.run(argv, input=call, env=os.environ | variables, capture_output=True, text=True)


def test_a_denial_gives_its_reason_and_loads_no_library(clone, tmp_path):
    (tmp_path / "rules").write_text(json.dumps(rules_for(clone)))
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "pytest > ops/job"}})
    done = run_hook(call, "-X", "importtime", RECONCILE_SCOPE=str(tmp_path / "rules"))
    verdict = json.loads(done.stdout)["hookSpecificOutput"]
    assert (done.returncode, verdict["permissionDecision"]) == (0, "deny")
    assert "ops/job is outside this task's scope, which is: src/, *.md" in verdict["permissionDecisionReason"]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "reconciler.hooks.shell" in imported
    assert not imported & {"msgspec", "wcmatch", "argparse"}


_WRITE = '{"tool_name": "Write", "tool_input": {"file_path": "src/a.py"}}'


@pytest.mark.parametrize(
    ("call", "rules"),
    [
        ("", "good"),
        ("[]", "good"),
        ('{"tool_name": "Bash"}', "good"),
        (_WRITE, "empty"),
        (_WRITE, "gone"),
        (_WRITE, None),
    ],
)
def test_what_cannot_be_checked_is_denied(clone, tmp_path, call, rules):
    (tmp_path / "good").write_text(json.dumps(rules_for(clone)))
    (tmp_path / "empty").write_text("{}")
    done = run_hook(call, **({"RECONCILE_SCOPE": str(tmp_path / rules)} if rules else {}))
    assert (done.returncode, done.stderr[:6]) == (2, "Denied")
