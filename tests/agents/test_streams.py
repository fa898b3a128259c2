import json
import os
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.agents.dialects import CLIS, dialect_of, readable
from tests.agents.replaying import api_failure, lines, reply, result


def read(tmp_path, agent, output, *, over=True, exit_code=None):
    (tmp_path / "log").write_bytes(output if isinstance(output, bytes) else output.encode())
    return dialect_of(agent).stream(tmp_path / "log").read({"HOME": str(tmp_path)}, over=over, exit_code=exit_code)


def streamed(kind, **fields):
    return {"type": "stream_event", "event": {"type": kind, **fields}, "parent_tool_use_id": None}


@given(st.lists(st.integers(0, 1200), max_size=8))
def test_totals_do_not_depend_on_where_reading_was_cut(tmp_path_factory, cuts):
    """A reader that follows along and one that starts afresh, as after a kill, agree at every byte."""
    data = lines(reply(1), reply(1), reply(2, "한국어", fresh=200), reply(2, fresh=200, output=40), result(tokens=350))
    data, log = data.encode(), tmp_path_factory.mktemp("stream") / "log"
    follower = dialect_of("claude").stream(log)
    for cut in (*sorted(cuts), len(data)):
        log.write_bytes(data[:cut])
        reading = follower.read({}, over=False)
        assert reading == dialect_of("claude").stream(log).read({}, over=False)
        assert reading.usage is None or reading.usage.tokens in (110, 320, 350)
    assert (reading.usage.tokens, reading.usage.cost_usd, reading.finished) == (350, 0.25, True)


def test_what_was_read_is_not_read_again(tmp_path):
    log, first = tmp_path / "log", lines(reply(1))
    log.write_text(first)
    stream = dialect_of("claude").stream(log)
    stream.read({}, over=False)
    log.write_text(" " * len(first) + lines(reply(2)))
    assert stream.read({}, over=False).usage.tokens == 220


def test_output_tokens_are_counted_while_claude_runs(tmp_path):
    opening = reply(1, output=1)
    events = streamed("message_start", message=opening["message"]), opening
    closing = streamed("message_delta", usage={"output_tokens": 900, "input_tokens": None})
    assert read(tmp_path, "claude", lines(*events, closing), over=False).usage.tokens == 1000


def test_a_background_subagent_reopens_the_run_and_is_counted_once(tmp_path):
    events = [reply(1), result("Started it.", tokens=500), {"type": "system", "subtype": "init"}, reply(2)]
    assert not read(tmp_path, "claude", lines(*events), over=False).finished
    reading = read(tmp_path, "claude", lines(*events, result("All done.", tokens=0)))
    assert (reading.finished, reading.usage.tokens, reading.message) == (True, 500, "All done.")


@pytest.mark.parametrize(
    ("agent", "events"),
    [
        ("claude", lambda text: [reply(1, text), result(text)]),
        (
            "codex",
            lambda text: [
                {"type": "item.completed", "item": {"type": "agent_message", "text": text}},
                {"type": "turn.completed"},
            ],
        ),
        (
            "gemini",
            lambda text: [
                {"type": "message", "role": "assistant", "content": text},
                {"type": "result", "status": "success"},
            ],
        ),
    ],
)
def test_prose_decides_nothing(tmp_path, agent, events):
    text = "You've hit your usage limit. Prompt is too long. status 401. API key not valid.\n" + lines(api_failure(429))
    finished = read(tmp_path, agent, lines(*events(text)), exit_code=0)
    assert (finished.finished, finished.failure, finished.message) == (True, None, text)
    assert read(tmp_path, agent, lines(events(text)[0]), exit_code=1).failure is None


@pytest.mark.parametrize(
    "disturb",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(),
        lambda data: b'npm notice\n\n{"type": "new", "message": 7}\n{"type": "assist\n[1]\n\xff\n' + data,
        lambda data: data.replace(b"Done.", b"Done.\\ud83d"),
        lambda data: data.replace(b"Done.", b"Done.\xed\x95"),
    ],
)
def test_noise_costs_no_event(tmp_path, disturb):
    reading = read(tmp_path, "claude", disturb(lines(result()).encode()))
    assert (reading.finished, reading.usage.tokens, reading.message[:5]) == (True, 110, "Done.")


_KEYS = [
    "type",
    "subtype",
    "message",
    "event",
    "item",
    "usage",
    "error",
    "stats",
    "result",
    "content",
    "role",
    "id",
    "status",
    "thread_id",
    "session_id",
]
_KINDS = [
    "assistant",
    "result",
    "system",
    "stream_event",
    "turn.failed",
    "turn.completed",
    "item.completed",
    "thread.started",
    "init",
]
_VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from([*_KINDS, "**", "../x", "\0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=3),
    max_leaves=6,
)


@given(
    st.lists(
        st.tuples(st.sampled_from(_KINDS), st.dictionaries(st.sampled_from(_KEYS), _VALUES, max_size=3)), max_size=5
    )
)
def test_odd_events_break_neither_reading_nor_narration(tmp_path_factory, shapes):
    output = lines(*({**fields, "type": kind} for kind, fields in shapes))
    for agent in CLIS:
        reading = read(tmp_path_factory.mktemp("odd"), agent, output)
        assert not (reading.finished and reading.failure)
        assert isinstance(readable(agent, output), str)


@pytest.mark.parametrize(
    ("when", "expected"),
    [("8:02 PM", datetime(2026, 12, 25, 20, 3)), ("Jan 2nd, 2027 3:18 AM", datetime(2027, 1, 2, 3, 19))],
)
def test_codex_names_its_reset_in_local_time(tmp_path, when, expected):
    log, said_at = tmp_path / "log", datetime(2026, 12, 25, 17).timestamp()
    message = f"You\u2019ve hit your usage limit. Upgrade, or try again at {when}."
    log.write_text(lines({"type": "turn.failed", "error": {"message": message}}))
    os.utime(log, (said_at, said_at))
    failure = dialect_of("codex").stream(log).read({}, over=True).failure
    assert (failure.cause, failure.resets_at) == ("usage_limit", expected.timestamp())


def test_codex_is_metered_from_its_session_file(tmp_path):
    def total(tokens):
        usage = {"input_tokens": tokens, "cached_input_tokens": tokens // 2, "output_tokens": tokens // 10}
        usage["cache_write_input_tokens"] = tokens // 4
        return {"type": "event_msg", "payload": {"type": "token_count", "info": {"total_token_usage": usage}}}

    session = tmp_path / ".codex/sessions/2026/12/25/rollout-2026-12-25T19-44-45-abc.jsonl"
    session.parent.mkdir(parents=True)
    session.write_text(lines(total(1000), total(3000), total(3000), total(0)))
    reading = read(tmp_path, "codex", lines({"type": "thread.started", "thread_id": "abc"}), over=False)
    assert (reading.usage.tokens, reading.usage.cache_read, reading.usage.cache_write) == (1800, 1500, 750)


def test_gemini_is_metered_from_its_session_file(tmp_path):
    session = tmp_path / ".gemini/tmp/project/chats/session-2026-12-25T19-44-e55d01f7.jsonl"
    session.parent.mkdir(parents=True)
    session.write_text(lines(*({"id": name, "tokens": {"total": 600, "cached": 500}} for name in "aab")))
    assert (
        read(tmp_path, "gemini", lines({"type": "init", "session_id": "e55d01f7-0281"}), over=False).usage.tokens == 200
    )


@pytest.mark.parametrize(
    ("exit_code", "message", "cause"),
    [
        (173, "[API Error: Slow down.]", "usage_limit"),
        (144, "[API Error: API key not valid. Please pass a valid API key.]", "authentication"),
        (244, "[API Error: Internal error.]", "outage"),
        (1, "[API Error: exception TypeError: fetch failed sending request]", "outage"),
        (1, "[API Error: Something else.]", "error_crash"),
        (41, None, "authentication"),
    ],
)
def test_gemini_tells_causes_by_its_exit_code(tmp_path, exit_code, message, cause):
    output = lines({"type": "result", "status": "error", "error": {"message": message}}) if message else ""
    assert read(tmp_path, "gemini", output, exit_code=exit_code).failure.cause == cause


def test_a_transcript_shows_words_calls_and_the_start_of_each_output():
    use = {"type": "tool_use", "name": "Bash", "input": {"command": "make test", "description": "Test"}}
    answer = {"type": "tool_result", "content": "\n".join(map(str, range(9))), "is_error": True}
    output = "a wrapper's line\n" + lines(
        reply(1, "Testing."),
        streamed("content_block_delta"),
        {"type": "assistant", "message": {"content": [use]}},
        {"type": "user", "message": {"content": [answer]}},
        result(),
    )
    assert readable("claude", output).splitlines() == [
        *("a wrapper's line", "Testing.", "> Bash make test"),
        *(f"  ! {number}" for number in range(6)),
        *("  ! (3 more lines)", "-- finished (completed), $0.25"),
    ]
    assert readable("command", output) == output


def test_gemini_pieces_are_joined():
    pieces = [{"type": "message", "role": "assistant", "content": piece, "delta": True} for piece in ("Wri", "ting.")]
    output = lines(*pieces, {"type": "tool_use", "tool_name": "write_file", "parameters": {"file_path": "a.txt"}})
    assert readable("gemini", output) == "Writing.\n> write_file a.txt\n"


def test_a_secret_is_not_cut_into_something_unrecognisable():
    key = "ghp_" + "a1B2" * 9
    use = {"type": "tool_use", "name": "Bash", "input": {"command": f"{'x' * 215} {key}"}}
    assert "ghp_" not in readable("claude", json.dumps({"type": "assistant", "message": {"content": [use]}}))
