"""Older releases of Claude Code leave some fields out of their events."""

import pytest

from reconciler.agents.dialects.claude_stream import ClaudeStream
from reconciler.tasks.model.session import Session
from reconciler.tasks.model.usage import Usage
from tests.agents.replaying import lines, reply, result


def read(tmp_path, *events, resumes=None):
    (tmp_path / "log").write_text(lines(*events))
    return ClaudeStream(tmp_path / "log", resumes).read({"HOME": str(tmp_path)}, over=True, exit_code=0)


@pytest.mark.parametrize(
    ("said", "finished"),
    [
        ("PreToolUse:Write hook error: no", True),
        ("NOTES.md is outside this task's scope, which is: src/**.", True),
        ("Claude requested permissions to write to NOTES.md", False),
    ],
)
def test_our_hooks_denial_is_known_by_its_words(tmp_path, said, finished):
    block = {"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": said}
    denial = {"tool_name": "Write", "tool_use_id": "a", "tool_input": {"file_path": "NOTES.md"}}

    reading = read(tmp_path, {"type": "user", "message": {"content": [block]}}, result(permission_denials=[denial]))

    assert reading.finished is finished


@pytest.mark.parametrize("counted", [1110, 110])
def test_a_resumed_session_is_not_charged_for_its_earlier_attempts(tmp_path, counted):
    """After a kill the earlier totals are lost, and the result has only the new part."""
    ending = result(model_usage_since_last_result=None, modelUsage={"m": {"inputTokens": counted}})

    assert read(tmp_path, reply(1), ending, resumes=Session(id="s", usage=Usage(tokens=1000))).usage.tokens == 110


@pytest.mark.parametrize(("version", "status"), [("2.1.99", "warning"), ("2.1.281", "ok")])
def test_doctor_checks_the_version(ws, version, status):
    command = ["sh", "-c", f"echo '{version} (Claude Code)'"]
    ws.configure(teams={"dev": {"agent": "claude", "command": command, "sandbox": "off"}})

    checks = ws.json("doctor", code=None)["checks"]

    assert [each["status"] for each in checks if version in each["detail"]] == [status]
