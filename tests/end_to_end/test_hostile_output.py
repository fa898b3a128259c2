"""What a task prints or leaves behind cannot drive a terminal or hold up a tick."""

import json

import pytest

from tests.support.workspace import step

HOSTILE = "before\x1b[2J\x1b]0;title\x07\x9b31m\x08\u202eafter"


def test_no_command_passes_on_a_control_sequence(ws):
    ws.write("said", HOSTILE)
    ws.write("result", json.dumps({"status": "failed", "summary": HOSTILE, "followups": [HOSTILE]}))
    ws.pipeline(step("a", "cat said; cat said >&2; cp result $RECONCILE_RESULT"), step("b", "cat said; exit 1"))
    results = [ws.cli("run", "p", "--wait", code=1)]
    for command in ("logs p-1", "logs p-1.a --raw", "show p-1", "show p-1.a", "status --all", "inbox", "promise list"):
        results += [ws.cli(*command.split()), ws.cli(*command.split(), "--json")]
    printed = "".join(result.out + result.err for result in results)
    assert "before" in printed
    assert not set(printed) & set("\x1b\x07\x9b\x08\u202e")


@pytest.mark.parametrize("script", ["mkfifo", "mkdir", "ln -s $PWD/fine.json", "truncate -s 1G"])
def test_a_result_that_is_no_small_regular_file_is_not_taken(ws, script):
    ws.write("fine.json", '{"status": "ok"}')
    ws.pipeline(step("a", f"{script} $RECONCILE_RESULT"), step("b"))
    ws.cli("run", "p", "--wait", code=1)
    assert ws.step_states() == {"a": "failed", "b": "succeeded"}
    assert "result" in ws.show("p-1.a")["reason"]
