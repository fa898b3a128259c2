"""A Telegram Bot API on loopback that enforces the documented limits."""

import contextlib
import email
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from reconciler.store.context import Clock

TOKEN = "1234:loopback-only-secret"
CHAT, APPROVER = 123, 456
_BURST = 2  # Messages that a chat takes at once; after that, one a second.


class Refusal(Exception):
    def __init__(self, code, description, **parameters):
        self.code = code
        self.body = {"ok": False, "error_code": code, "description": description, "parameters": parameters}


class BotApi:
    def __init__(self):
        self.token = TOKEN
        self.chats = {CHAT}
        self.topics = set()
        """With any, the chat is a forum."""
        self.webhook = ""
        self.forbidden = None
        """A word for which a message is refused."""
        self.migrated = {}
        self.calls = []
        """Each as (method, body, time), whether or not it was refused."""
        self.messages = []
        self.answers = {}
        self.faults = {}
        """By method: refusals for its next calls."""
        self.down = False
        self.answering = threading.Event()
        """While it is clear, sendMessage hangs."""
        self.answering.set()
        self._updates, self._numbered, self._polls, self._allowance = [], 0, 0, {}
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.answering.set()
        with self._changed:
            self._polls += 1
            self._changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def connect(self, ws, **telegram):
        ws.write("secrets.env", f"TELEGRAM_BOT_TOKEN={TOKEN}\n")
        ws.configure(env_file="secrets.env", notify={"telegram": {"chat_id": CHAT, "api_url": self.url, **telegram}})

    @property
    def texts(self):
        return [message["text"] for message in self.messages]

    def times(self, method):
        return [at for called, _, at in self.calls if called == method]

    def press(self, message, label, user=APPROVER):
        """`message` may be an old copy, as on a phone that has not seen the edit. Returns the press's id."""
        (button,) = [
            button for row in message["reply_markup"]["inline_keyboard"] for button in row if button["text"] == label
        ]
        shown = {"message_id": message["message_id"], "chat": {"id": message["chat_id"]}, "date": 1}
        press = {"id": f"press-{self._numbered}", "from": _user(user), "data": button["callback_data"]}
        self.queue({"callback_query": press | {"message": shown}})
        return press["id"]

    def type(self, text, user=APPROVER, age_s=0, topic=None):
        date = int(time.time() - age_s)
        message = {"message_id": 1, "from": _user(user), "chat": {"id": CHAT}, "date": date, "text": text}
        self.queue({"message": message | ({"message_thread_id": topic, "is_topic_message": True} if topic else {})})

    def reply(self, message, text, user=APPROVER, sender=1234):
        original = {"message_id": message["message_id"], "from": {"id": sender, "is_bot": True}}
        sent = {"message_id": 1, "from": _user(user), "chat": {"id": CHAT}, "date": int(time.time()), "text": text}
        self.queue({"message": sent | {"reply_to_message": original}})

    def queue(self, update):
        with self._changed:
            self._numbered += 1
            self._updates.append(update | {"update_id": self._numbered})
            self._changed.notify_all()

    def handle(self, path, body):
        token, _, method = path.removeprefix("/bot").partition("/")
        self.calls.append((method, body, Clock().now()))
        if self.down:
            raise Refusal(502, f"Bad Gateway for {path}")
        if token != self.token:
            raise Refusal(401, "Unauthorized")
        if self.faults.get(method):
            raise self.faults[method].pop(0)
        methods = {
            "getMe": lambda _: {"id": 1234, "is_bot": True, "username": "Our_Bot"},
            "getChat": self._chat,
            "getWebhookInfo": lambda _: {"url": self.webhook},
            "sendMessage": self._send,
            "sendDocument": self._send_document,
            "editMessageText": self._edit,
            "answerCallbackQuery": self._answer,
            "getUpdates": self._poll,
        }
        if method not in methods:
            raise Refusal(404, "Not Found")
        return methods[method](body)

    def _chat(self, body):
        chat = body["chat_id"]
        if chat in self.migrated:
            raise Refusal(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=self.migrated[chat])
        if chat not in self.chats:
            raise Refusal(400, "Bad Request: chat not found")
        return {"id": chat, "type": "supergroup", "is_forum": bool(self.topics)}

    def _check(self, body):
        chat, now = self._chat(body)["id"], Clock().now()
        if body.get("message_thread_id") not in (None, *self.topics):
            raise Refusal(400, "Bad Request: message thread not found")
        if self.forbidden and self.forbidden in body["text"]:
            raise Refusal(400, "Bad Request: ENTITIES_TOO_LONG")
        if not 0 < len(body["text"].strip().encode("utf-16-le")) // 2 <= 4096:
            raise Refusal(400, "Bad Request: message is empty or too long")
        rows = body.get("reply_markup", {}).get("inline_keyboard", [])
        if not all(0 < len(button["callback_data"].encode()) <= 64 for row in rows for button in row):
            raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        left, then = self._allowance.get(chat, (_BURST, now))
        if (left := min(_BURST, left + now - then)) < 1:
            raise Refusal(429, "Too Many Requests: retry after 1", retry_after=1)
        self._allowance[chat] = left - 1, now

    def _send(self, body):
        self.answering.wait()
        self._check(body)
        self.messages.append(body | {"message_id": len(self.messages) + 1})
        return {"message_id": len(self.messages), "chat": {"id": body["chat_id"]}}

    def _send_document(self, body):
        if len(body["caption"]) > 1024:
            raise Refusal(400, "Bad Request: message caption is too long")
        numbers = {name: int(body[name]) for name in ("chat_id", "message_thread_id") if name in body}
        return self._send(body | numbers | {"text": body["caption"]})

    def _edit(self, body):
        self._check(body)
        if self.messages[body["message_id"] - 1] == body:
            raise Refusal(400, "Bad Request: message is not modified")
        self.messages[body["message_id"] - 1] = body
        return {"message_id": body["message_id"]}

    def _answer(self, body):
        if len(body["text"]) > 200 or body["callback_query_id"] in self.answers:
            raise Refusal(400, "Bad Request: query is too old, or the text too long")
        self.answers[body["callback_query_id"]] = body["text"]
        return True

    def _poll(self, body):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        with self._changed:
            mine = self._polls = self._polls + 1
            self._changed.notify_all()
            self._updates = [update for update in self._updates if update["update_id"] >= body.get("offset", 0)]
            self._changed.wait_for(lambda: self._updates or self._polls != mine, min(50, body.get("timeout", 0)))
            if self._polls != mine:
                raise Refusal(409, "Conflict: terminated by other getUpdates request")
            return self._updates[:100]


def _user(user):
    return {"id": user, "is_bot": False, "first_name": "운영자"}


def _decoded(kind, content):
    if kind == "application/json":
        return json.loads(content)
    if not kind.startswith("multipart/form-data"):
        raise Refusal(400, "Bad Request: neither JSON nor a form")
    body = {}
    for part in email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + content).get_payload():
        text, file = part.get_payload(decode=True).decode(), part.get_filename()
        body[part.get_param("name", header="Content-Disposition")] = (file, text) if file else text
    return body


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        try:
            body = _decoded(self.headers["Content-Type"], self.rfile.read(int(self.headers["Content-Length"])))
            code, reply = 200, {"ok": True, "result": self.server.api.handle(self.path, body)}
        except Refusal as refusal:
            code, reply = refusal.code, refusal.body
        data = json.dumps(reply).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(code)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
