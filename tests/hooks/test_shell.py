import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.hooks.shell import Opaque, commands_in


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a 1 && b; c || d | e |& f & g\nh", [["a", "1"], *([name] for name in "bcdefgh")]),
        ("""a 'x; y' "z && \\"w\\"" v\\;u '$(b)' # ; c""", [["a", "x; y", 'z && "w"', "v;u", "$(b)"]]),
        ("a x#y; b", [["a", "x#y"], ["b"]]),
        ('a "$(b "$(c)")" <(d)', [["c"], ["b", None], ["d"], ["a", None, None]]),
        ("(a; b) 2>&1 >out", [["a"], ["b"], []]),
        ("a \\\n  b$ $HOME *.py", [["a", "b$", None, None]]),
        ("a <<'EOF' | b\n$(c); d\nEOF\ne", [["a"], ["b"], ["e"]]),
        ("git commit -m \"$(cat <<'EOF'\nFix it (at last)\nEOF\n)\"", [["cat"], ["git", "commit", "-m", None]]),
        ("X=1 a", [["X=1", "a"]]),
    ],
)
def test_commands_are_found_as_bash_would(line, expected):
    assert [command.words for command in commands_in(line)] == expected


@pytest.mark.parametrize(
    "line",
    [
        *("a `b`", 'a "`b`"', "a ${x:-$(b)}", "a $((x))", "a $[x]", "a $'\\''; b", "a 'x", 'a "x', "a $(b", "a; b)"),
        *("a() (b); a", "a <<EOF\n$(b)\nEOF", "a <<EOF", "a >", "a >&'$(b)'", 'a "$\\\n(b)"', "$(" * 100, "a\0"),
    ],
)
def test_what_could_hide_a_command_is_opaque(line):
    with pytest.raises(Opaque):
        commands_in(line)


_PIECES = [
    *(" ", " ", ";", "&&", "|", "\n", "'", '"', "\\", "#", "$", "$(", "(", ")", "`", "{", "}", "=", "<(", "\\\n", "$x"),
    *(" ok ", " other ", "other", "<<E\n", "<<'E'\n", "\nE\n", " 2>&1", "<<<", "';other;'", '"$(other)"', "$(ok)"),
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(_PIECES), max_size=9))
def test_bash_runs_nothing_that_was_not_listed(tmp_path_factory, pieces):
    line = "ok " + "".join(pieces)
    try:
        listed = {command.words[0] for command in commands_in(line) if command.words}
    except Opaque:
        return
    if listed == {"ok"}:
        # With no PATH, whatever else bash tries to run ends up in the handler.
        noting = "PATH=/nowhere; ok() { :; }; command_not_found_handle() { echo ran >&9; }; exec 9>&1 >/dev/null;"
        argv = ["bash", "-c", f'{noting} eval "$0"', line]
        folder = tmp_path_factory.getbasetemp()
        done = subprocess.run(argv, cwd=folder, env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, capture_output=True)
        assert done.stdout == b""


@given(st.text("ab \t\n;&|<>()'\"\\$`{}#-", max_size=30))
def test_any_line_is_listed_or_opaque(line):
    try:
        assert all(command.words or command.writes for command in commands_in(line))
    except Opaque as problem:
        assert str(problem)  # noqa: PT017 - either answer is right
