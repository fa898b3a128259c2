"""What the events of the ACP client mean."""

import pytest

from reconciler.agents.dialects import dialect_of
from reconciler.tasks.model.session import Session
from reconciler.tasks.model.usage import Usage
from tests.agents.replaying import lines


def update(kind, **fields):
    return {"type": "update", "update": {"sessionUpdate": kind, **fields}}


def says(text):
    return update("agent_message_chunk", content={"type": "text", "text": text})


def begins(call):
    return update("tool_call", toolCallId=call, title=call, status="pending")


def ends(call):
    return update("tool_call_update", toolCallId=call, status="completed")


def turn_ends(reason="end_turn", **usage):
    return {"type": "result", "stopReason": reason, "usage": usage or None}


def costs(amount, currency="USD"):
    return update("usage_update", used=90_000, size=200_000, cost={"amount": amount, "currency": currency})


WORKS = [begins("a"), ends("a")]
IS_REFUSED = [begins("b"), {"type": "permission", "call": "b", "refusal": "It is outside the scope."}]


def read(tmp_path, *events, agent="some-agent", resumes=None):
    (tmp_path / "log").write_text(lines({"type": "session", "session": "s", "agent": agent}, *events))
    return dialect_of("acp").stream(tmp_path / "log", None, resumes).read({}, over=True)


@pytest.mark.parametrize(
    ("agent", "events", "cause"),
    [
        ("any", [*WORKS, turn_ends()], None),
        ("any", [says("Nothing needs changing."), turn_ends()], None),
        ("any", [*WORKS, says("Error: 429 is now retried."), turn_ends()], None),
        ("any", [turn_ends()], "gave_up"),
        *(("any", [*WORKS, turn_ends(reason)], "gave_up") for reason in ("max_tokens", "max_turn_requests", "refusal")),
        ("any", [*WORKS, turn_ends("cancelled")], "process_gone"),
        ("any", [*WORKS, begins("b"), turn_ends()], "unfinished"),
        ("any", [*WORKS, *IS_REFUSED, says("I may not."), turn_ends()], "unfinished"),
        ("any", [begins("a"), *IS_REFUSED, ends("a"), turn_ends()], "unfinished"),
        ("any", [*IS_REFUSED, *WORKS, turn_ends()], None),
        ("OpenCode", [*IS_REFUSED, *WORKS, turn_ends()], "unfinished"),
        ("OpenCode", [*IS_REFUSED, *WORKS, says("Done another way."), turn_ends()], None),
        ("any", [says("Error: HTTP 401"), turn_ends()], "authentication"),
        ("Copilot", [*WORKS, says("Error: 529 Overloaded"), turn_ends()], "outage"),
    ],
)
def test_the_end_of_a_turn_is_not_yet_success(tmp_path, agent, events, cause):
    reading = read(tmp_path, *events, agent=agent)
    assert (reading.failure and reading.failure.cause, reading.finished) == (cause, cause is None)


@pytest.mark.parametrize(
    ("code", "message", "cause"),
    [
        (401, "No.", "authentication"),
        (-32000, "Log in", "authentication"),
        (-32603, "Internal error: invalid x-api-key", "authentication"),
        (-32603, "Internal error: Rate limit reached for this API key", "usage_limit"),
        (-32603, "Could not connect. Check the address and your API key", "outage"),
        (-32603, "Internal error: prompt is too long", "context_limit"),
        (-32603, "Internal error", "error_crash"),
    ],
)
def test_an_error_is_told_by_its_code_and_its_words(tmp_path, code, message, cause):
    assert read(tmp_path, {"type": "error", "code": code, "message": message}).failure.cause == cause


@pytest.mark.parametrize(
    ("agent", "estimated"), [("copilot", 0), ("gemini-cli", 1000), ("OpenCode", 1000), ("unknown", 1000)]
)
@pytest.mark.parametrize("input_tokens", [900, 5900])
def test_a_count_is_marked_unless_it_is_known_to_be_whole(tmp_path, agent, estimated, input_tokens):
    counts = {"totalTokens": 6000, "inputTokens": input_tokens, "outputTokens": 100, "cachedReadTokens": 5000}
    usage = read(tmp_path, *WORKS, turn_ends(**counts), agent=agent).usage
    assert usage == Usage(tokens=1000, estimated=estimated, output=100, cache_read=5000)


def test_claudes_adapter_is_charged_for_every_model(tmp_path):
    count = {"token_count": {"totalTokens": 6000, "cachedInputTokens": 5000, "outputTokens": 100}}
    ending = turn_ends(totalTokens=1000) | {"_meta": {"quota": {"model_usage": [count, count]}}}
    usage = read(tmp_path, ending, agent="claude-agent-acp").usage
    assert usage == Usage(tokens=2000, estimated=2000, output=200, cache_read=10_000)


def test_a_full_context_and_another_currency_are_not_a_bill(tmp_path):
    assert read(tmp_path, costs(3, "EUR")).usage is None


@pytest.mark.parametrize(
    ("agent", "amounts", "cost"), [("any", [3, 5], 3), ("any", [1, 5], 5), ("claude-agent-acp", [3, 5], 5)]
)
def test_a_resumed_session_is_charged_only_what_is_new(tmp_path, agent, amounts, cost):
    earlier = Session(id="s", usage=Usage(cost_usd=2))
    assert read(tmp_path, *map(costs, amounts), agent=agent, resumes=earlier).usage.cost_usd == cost


@pytest.mark.parametrize(("events", "replied"), [([], False), ([says("Error: 529")], False), (WORKS, True)])
def test_work_is_noticed_before_any_count(tmp_path, events, replied):
    assert read(tmp_path, *events).replied == replied
