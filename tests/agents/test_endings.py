"""Endings that a CLI calls a success, in the shapes that the real ones print."""

import pytest

from reconciler.agents.dialects import dialect_of
from tests.agents.replaying import lines, reply, result

STARTS = {"type": "system", "subtype": "task_started", "task_id": "build", "is_backgrounded": True}
BEGINS_AGAIN = {"type": "system", "subtype": "init"}
DENIED = [{"tool_name": "Write", "tool_use_id": "call", "tool_input": {"file_path": ".npmrc"}}]
BY_OUR_HOOK = {"type": "user", "tool_result_meta": [{"id": "call", "refused_by": "hook"}]}


def ends(status):
    return {"type": "system", "subtype": "task_notification", "task_id": "build", "status": status}


def read(tmp_path, agent, events, *, over=True):
    (tmp_path / "log").write_text(lines(*events))
    reading = dialect_of(agent).stream(tmp_path / "log").read({"HOME": str(tmp_path)}, over=over, exit_code=0)
    return reading.finished, reading.failure and reading.failure.cause


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([STARTS, result()], "unfinished"),
        ([STARTS, result(), ends("stopped")], "unfinished"),
        ([STARTS, reply(1), ends("stopped"), result()], "unfinished"),
        ([STARTS, result(), ends("completed")], None),
        ([STARTS, ends("stopped"), reply(1), result()], None),
        ([STARTS, result(), ends("stopped"), BEGINS_AGAIN, reply(1), result()], None),
        ([result(permission_denials=DENIED)], "unfinished"),
        ([BY_OUR_HOOK, result(permission_denials=DENIED)], None),
    ],
)
def test_claude(tmp_path, events, cause):
    assert read(tmp_path, "claude", events) == (cause is None, cause)


def test_claude_is_left_alone_while_it_may_still_wake_its_model(tmp_path):
    assert read(tmp_path, "claude", [STARTS, result(), ends("stopped")], over=False) == (False, None)


WORKED = {"type": "tool_result", "status": "success"}
SAYS = {"type": "message", "role": "assistant", "content": "Next I"}


@pytest.mark.parametrize(
    ("events", "finish_reason", "cause"),
    [
        ([WORKED, SAYS], "STOP", None),
        ([WORKED], "STOP", None),
        ([WORKED], None, "context_limit"),
        ([WORKED, SAYS], "MAX_TOKENS", "gave_up"),
        ([WORKED, SAYS], "SAFETY", "gave_up"),
        ([SAYS, {"type": "error", "severity": "warning", "message": "Loop detected, stopping"}], "STOP", "gave_up"),
    ],
)
def test_gemini(tmp_path, events, finish_reason, cause):
    (tmp_path / "replies.jsonl").write_text(lines({"response": [{"candidates": [{"finishReason": finish_reason}]}]}))
    assert read(tmp_path, "gemini", [*events, {"type": "result", "status": "success"}]) == (cause is None, cause)
