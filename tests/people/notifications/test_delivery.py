import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise

import pytest

from reconciler.engine.reconciler import Reconciler
from reconciler.people.handlers import services
from reconciler.people.model.messaging import Message
from tests.support.bot_api import CHAT, TOKEN, Refusal
from tests.support.crashing import sweep
from tests.support.workspace import eventually, step


def others_finish(ws, *names, summary="all good"):
    """Markers count from the workspace's first tick on."""
    if not (ws / "state/ledger.jsonl").exists():
        ws.tick()
    for name in names:
        ws.write(f"memory/events/{name}.done", json.dumps({"task_id": name, "summary": summary}))


def marked(ws):
    return [name.removesuffix(".done.notified") for name in ws.events() if name.endswith(".done.notified")]


def diagnoses(ws, name="telegram"):
    checks = ws.json("doctor", code=None)["checks"]
    return [(check["status"], f"{check['detail']} {check['fix']}") for check in checks if check["name"] == name]


def test_with_nothing_configured_a_notice_is_in_the_inbox_and_an_older_script_may_still_send_it(ws):
    others_finish(ws, "task-1")
    ws.tick()
    assert ([notice["subject"] for notice in ws.notices("completion")], marked(ws)) == (["task-1"], [])


def test_a_completion_goes_out_once_as_plain_text_with_its_promises(ws, api, drain):
    api.connect(ws)
    ws.cli("promise", "add", "<b>배포</b> *now* 🚀", "--task", "p-1.a")
    ws.cli("promise", "add", "something else")
    ws.pipeline(step("a"))

    ws.cli("run", "p", "--wait")
    drain()

    (message,) = api.messages
    assert message["text"].startswith("p-1.a (script) done")
    assert message["text"].endswith("\nOpen promises (1):\n- #1 <b>배포</b> *now* 🚀\n1 other open promise")
    assert "parse_mode" not in message
    assert {"p-1.a.done", "p-1.a.done.notified"} <= set(ws.events())
    assert [method for method, _, _ in api.calls] == ["sendMessage"]


def test_what_an_older_script_has_announced_is_not_sent_even_if_it_got_there_during_an_outage(ws, api, drain, clock):
    api.connect(ws)
    others_finish(ws, "before", "during", "ours")
    ws.write("memory/events/before.done.notified", "theirs")
    api.faults["sendMessage"] = [Refusal(429, "Too Many Requests", retry_after=600)]
    drain()
    ws.write("memory/events/during.done.notified", "theirs")

    clock.advance(590)
    drain()
    assert (len(api.calls), marked(ws)) == (1, ["before", "during"])

    clock.advance(11)
    drain()
    assert [text.split()[0] for text in api.texts] == ["ours"]
    assert (
        ws.lines("memory/events/before.done.notified") == ws.lines("memory/events/during.done.notified") == ["theirs"]
    )


def test_sixteen_completions_and_three_racing_ticks_name_each_task_once(ws, api):
    api.connect(ws)
    names = [f"task-{number:02}" for number in range(16)]
    others_finish(ws, *names, summary="끝났습니다 🎉" * 200)
    api.faults["sendMessage"] = [Refusal(500, "Internal Server Error")]

    assert [tick.wait() for tick in [ws.spawn() for _ in range(3)]] == [0, 0, 0]
    ws.settle()

    assert len(api.messages) <= 3
    assert [" ".join(api.texts).count(name) for name in names] == [1] * 16
    assert marked(ws) == names


def test_an_outage_gets_three_quick_retries_then_slow_ones_and_survives_a_restart(ws, api, drain, clock):
    api.connect(ws)
    api.down = True
    others_finish(ws, "task-1")

    drain()

    gaps = [later - earlier for earlier, later in pairwise(api.times("sendMessage"))]
    assert [gap >= least for gap, least in zip(gaps, (1, 2, 4), strict=True)] == [True] * 3
    assert "502" in ws.json("status")["problems"][0]
    assert marked(ws) == []
    written = [path.read_bytes() for path in ws.root.rglob("*") if path.is_file() and path.name != "secrets.env"]
    assert TOKEN.partition(":")[2].encode() not in b"".join(written)

    api.down = False
    clock.advance(10)
    drain()
    assert (len(api.messages), marked(ws), ws.json("status")["problems"]) == (1, ["task-1"], [])


def test_a_hanging_api_delays_no_work_and_a_kill_meanwhile_repeats_nothing(ws, api, drain):
    api.connect(ws)
    api.answering.clear()
    others_finish(ws, "task-1")
    watcher = ws.spawn("watch")
    eventually(lambda: api.calls)

    ws.pipeline(step("a"), step("b", depends_on="a"))
    ws.spawn("run", "p")
    eventually(lambda: "p-1.b.done" in ws.events())
    assert (len(api.calls), api.messages, marked(ws)) == (1, [], [])

    watcher.kill()
    api.answering.set()
    drain(lambda: len(marked(ws)) == 3)
    assert [" ".join(api.texts).count(name) for name in ("task-1", "p-1.a", "p-1.b")] == [1, 1, 1]


def test_a_bad_token_shows_in_status_and_doctor_until_it_is_put_right(ws, api, drain):
    api.connect(ws)
    api.token = "1234:rotated"
    others_finish(ws, "task-1")
    drain()

    assert len(api.calls) == 1
    assert "401: Unauthorized. Check the token in TELEGRAM_BOT_TOKEN" in ws.cli("status").out
    assert [status for status, _ in diagnoses(ws)] == ["error", "error"]

    ws.write("secrets.env", b"\xef\xbb\xbfexport TELEGRAM_BOT_TOKEN='1234:rotated'\r\n")
    drain()
    assert (len(api.messages), ws.json("status")["problems"]) == (1, [])
    assert [status for status, _ in diagnoses(ws)] == ["ok"]


def test_an_api_that_is_gone_is_a_warning_in_doctor(ws, api):
    api.connect(ws)
    api.close()
    assert [(status, "refused" in detail) for status, detail in diagnoses(ws)] == [("warning", True)]


def test_a_process_without_the_token_leaves_the_notice_to_one_that_has_it(ws, api, drain, monkeypatch):
    api.connect(ws)
    ws.write("secrets.env", "")
    others_finish(ws, "task-1")
    drain()
    assert "TELEGRAM_BOT_TOKEN is not set" in ws.json("status")["problems"][0]

    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN)
    drain()
    assert marked(ws) == ["task-1"]


def test_a_migrated_chat_is_followed_for_good(ws, api, drain):
    api.connect(ws)
    api.migrated[CHAT] = new = -(2**51)
    api.chats.add(new)
    for name in ("task-1", "task-2"):
        others_finish(ws, name)
        drain()

    assert [body["chat_id"] for _, body, _ in api.calls] == [CHAT, new, new]
    assert any(f"Set notify.telegram.chat_id to {new}" in detail for _, detail in diagnoses(ws))


def test_the_digest_comes_once_a_day_in_the_workspaces_zone(ws, api, drain, clock):
    clock.set(datetime(2031, 3, 1, 22, tzinfo=UTC))
    ws.configure(timezone="Asia/Seoul", limits={"attempts_per_step": 1}, notify={"digest_at": "08:00"})
    ws.pipeline(step("good", """echo '{"tokens": 1234}' > $RECONCILE_RESULT"""), step("bad", "echo 고장; exit 3"))
    ws.pipeline(step("a"), name="asks", gates=[{"id": "ok", "approval": "each_run"}])
    api.connect(ws)
    ws.cli("promise", "add", "배포하기")
    ws.cli("run", "p", "--wait", code=1)
    ws.cli("run", "asks")
    drain()
    assert ws.notices("digest") == []

    clock.advance(3600)
    drain()
    drain()

    (text,) = [text for text in api.texts if text.startswith("Digest")]
    for expected in ("1 task done", "p-1.bad", "고장", "asks-1.ok", "1,234 on 2031-03-02", "#1 배포하기"):
        assert expected in text
        assert expected in ws.cli("digest").out
    assert [entry["id"] for entry in ws.json("digest")["failed"]] == ["p-1.bad"]
    assert ws.json("digest", "--hours", "0.5")["failed"] == []


def test_apprise_delivers_and_names_a_failing_service_without_its_url(ws, drain, monkeypatch):
    pytest.importorskip("apprise")
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]))
            self.send_response(200 if self.path == "/good" else 403)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        base = f"json://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("APPRISE_URLS", f"{base}/good {base}/hush-hush")
        ws.configure(notify={"apprise": {}})
        others_finish(ws, "task-1", summary="완료")
        drain()
        server.shutdown()

    (text,) = [text for path, text in received if path == "/good"]
    assert ("task-1" in text, "완료" in text, marked(ws)) == (True, True, ["task-1"])
    assert "JSON (URL 2)" in ws.json("status")["problems"][0]
    assert not [path for path in ws.root.rglob("*") if path.is_file() and b"hush-hush" in path.read_bytes()]


def test_a_message_that_telegram_refuses_holds_up_no_other(ws, api, drain, clock):
    api.connect(ws)
    api.forbidden = "poison"
    for task, summary in (("task-1", "first"), ("task-2", "poison"), ("task-3", "third")):
        others_finish(ws, task, summary=summary)

    drain(lambda: len(marked(ws)) == 3 or clock.advance(1))

    assert ["first" in api.texts[0], "task-2 (completion) was refused" in api.texts[1], "third" in api.texts[2]] == [
        True
    ] * 3
    assert ws.json("status")["problems"] == []


def test_apprise_splits_what_is_too_long_for_a_service_and_passes_over_what_it_refuses(ws, drain, clock, monkeypatch):
    pytest.importorskip("apprise")
    received = []

    class Gotify(BaseHTTPRequestHandler):
        def do_POST(self):
            text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
            taken = len(text) <= 1000 and "poison" not in text
            received.extend([text] * taken)
            self.send_response(200 if taken else 400)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Gotify) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("APPRISE_URLS", f"json://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 1000)
        ws.configure(notify={"apprise": {}})
        text = "\n\n".join(f"task-{number} {'끝 ' * 250}" for number in range(6))
        with Reconciler(ws.root) as reconciler:
            assert services.post(reconciler.context, Message(text=text)).done
        assert "".join(received).count("끝") == 1500

        others_finish(ws, "task-7", summary="poison")
        drain(lambda: marked(ws) or clock.advance(1))
        server.shutdown()

    assert "task-7 (completion) was refused" in received[-1]


def test_a_kill_at_any_write_loses_and_repeats_no_message(make_workspace, api):
    chats = {}

    def arrange(ws):
        chats[ws] = 1000 + len(chats)
        api.chats.add(chats[ws])
        api.connect(ws, chat_id=chats[ws])
        others_finish(ws, "task-1")

    def measure(ws):
        return [message["text"] for message in api.messages if message["chat_id"] == chats[ws]], ws.events()

    (texts, events), points = sweep(make_workspace, arrange, lambda ws: ws.settle(), measure=measure)

    assert (len(texts), events) == (1, ["task-1.done", "task-1.done.notified"])
    assert points > 10


def test_a_task_with_no_scope_is_logged_and_only_its_end_is_sent(ws, api, drain):
    api.connect(ws)
    ws.configure(teams={"agent": {"sandbox": "off", "command": ["true"]}})

    ws.cli("dispatch", ws.task_file("t"), "--team", "agent", "--allow-no-scope", "--wait")
    drain()

    assert api.texts == ["t (agent) done: it exited 0\nTask: Do the work."]
    assert "no scope" in ws.notices("log")[0]["text"]
