"""The report of the night, in the chat."""

from datetime import UTC, datetime

from tests.support.bot_api import APPROVER
from tests.support.workspace import step


def test_a_long_report_arrives_whole_and_a_failure_is_dismissed_from_the_chat(ws, api, drain, clock):
    clock.set(datetime(2021, 3, 1, 7, tzinfo=UTC))  # In the past, since the chat's messages have the real time.
    ws.configure(timezone="UTC", limits={"attempts_per_step": 1}, notify={"digest_at": "08:00"})
    api.connect(ws, approver_ids=[APPROVER])
    titles = [f"[{number}]번 작업 {'아주 ' * 25}길다" for number in range(14)]
    ws.pipeline(*(step(f"s{n}", f"echo {'x' * 150}; exit 1", description=title) for n, title in enumerate(titles)))
    ws.cli("run", "p", "--wait", code=1)
    drain()
    before = len(api.texts)
    clock.advance(3600)
    drain(lambda: "the daily limit" in api.texts[-1])

    sent = api.texts[before:]
    assert len(sent) > 1
    assert all("\n".join(sent).count(title) == ws.cli("digest").out.count(title) == 1 for title in titles)

    api.type("/dismiss p-1")
    drain(lambda: "Dismissed p-1." in api.texts)
    assert ws.json("status")["needs_you"] == []
