"""A reply costs what its vendor says that it cost."""

import json

import pytest

from reconciler.sandbox.egress.metering import Meter
from reconciler.sandbox.egress.policy import Tokens
from tests.support.outside_data import shared

CREATED = {"type": "response.created", "response": {"usage": None}}


def entries(events, **ending):
    counted = []
    meter = Meter(counted.append, streamed=True)
    for event in events:
        meter.see(f"data: {json.dumps(event)}\n\n".encode())
    meter.finish(4000, **ending)
    return counted


def total(events, **ending):
    counted = entries(events, **ending)
    return Tokens(*(sum(getattr(each, name) for each in counted) for name in Tokens.__struct_fields__))


def google(finish=None, **usage):
    candidate = {"finishReason": finish} if finish else {}
    return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 9000, "candidatesTokenCount": 50} | usage}


def test_geminis_prompt_is_not_charged_before_its_cached_part_is_known():
    events = [google(), google("STOP", cachedContentTokenCount=8000), {"usageMetadata": {}}]

    assert entries(events) == [Tokens(fresh=1000, cache_read=8000, output=50)]


def test_each_recorded_gemini_reply_costs_what_its_last_usage_says():
    """The recordings are the `.responses` files of Gemini CLI's integration tests."""
    files = shared("data/gemini-responses").glob("*.responses")
    calls = [json.loads(line) for file in files for line in file.read_text().splitlines() if line.strip()]
    replies = [call["response"] for call in calls if call["method"] == "generateContentStream"]
    cached = [reply for reply in replies if reply and reply[-1].get("usageMetadata", {}).get("cachedContentTokenCount")]

    assert cached
    for reply in cached:
        usage, counted = reply[-1]["usageMetadata"], total(reply, agent_waits=True)
        read = usage["cachedContentTokenCount"]
        assert (counted.charged, counted.cache_read) == (usage["totalTokenCount"] - read, read)


@pytest.mark.parametrize("kind", ["compaction", "advisor_message"])
def test_anthropics_iterations_are_counted_once(kind):
    own = {"input_tokens": 100, "output_tokens": 10}
    apart = {"type": kind, "input_tokens": 5000, "output_tokens": 500, "cache_read_input_tokens": 70}
    last = {"usage": own | {"iterations": [apart, own | {"type": "message"}]}}

    assert total([{"message": {"usage": own}}, last, last]) == Tokens(fresh=5100, cache_read=70, output=510)


def test_openais_cache_writes_are_told_from_plain_input():
    details = {"cached_tokens": 600, "cache_write_tokens": 300}
    usage = {"input_tokens": 1000, "input_tokens_details": details, "output_tokens": 10}

    assert total([CREATED, {"type": "response.completed", "response": {"usage": usage}}]) == Tokens(100, 300, 600, 10)


@pytest.mark.parametrize(
    ("events", "agent_waits", "charged"),
    [
        ([CREATED], True, 0),
        ([google()], True, 0),
        ([CREATED], False, 1001),
        ([google()], False, 9050),
        ([CREATED, {"type": "response.completed"}], True, 1001),
        ([{"choices": [{"finish_reason": "stop"}]}], True, 1001),
        ([{"of": "an unknown API"}], True, 1001),
    ],
)
def test_a_reply_without_its_usage_is_free_only_if_the_provider_dropped_it(events, agent_waits, charged):
    assert total(events, agent_waits=agent_waits).charged == charged
