"""A client for Telegram's Bot API. The token is part of every URL, so no error leaves here with it.

Each call is a process of its own, in which importing httpx would cost more than all the rest. Only an upload does.
"""

import re
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import msgspec

from reconciler.config.guards.text import one_line
from reconciler.people.handlers.credentials import missing_secret, secret, variable
from reconciler.people.model.messaging import CALL_TIMEOUT_S, CallOutcome, Message
from reconciler.store.context import Context

_RETRY_AFTER_MAX_S = 86400
_ADVICE = {
    400: "Check notify.telegram.chat_id, and that the bot is in that chat",
    401: "Check the token in {variable}",
    403: "Unblock the bot, or add it to the chat again",
    404: "Check the token in {variable}, and notify.telegram.api_url",
    409: "Use a bot of our own, or remove approver_ids",
}
# Telegram answers 400 to a bad chat, a bad topic and a bad message alike, and only its words tell them apart.
_ABOUT_THE_TOPIC = re.compile(r"thread|topic", re.IGNORECASE)
_ABOUT_THE_CHAT = re.compile(r"chat|rights|peer", re.IGNORECASE)


class CallFailed(Exception):
    def __init__(self, outcome: CallOutcome, description: str = "") -> None:
        super().__init__(outcome.error)
        self.outcome = outcome
        self.description = description
        """In Telegram's own words."""

    @property
    def is_about_the_topic(self) -> bool:
        return self.outcome.code == 400 and bool(_ABOUT_THE_TOPIC.search(self.description))


class _Parameters(msgspec.Struct, frozen=True):
    retry_after: float | None = None
    migrate_to_chat_id: int | None = None


class _Reply(msgspec.Struct):
    ok: bool = False
    result: Any = None
    error_code: int | None = None
    description: str = ""
    parameters: _Parameters = _Parameters()


def chat_id(chat: str) -> int | str:
    """As the API takes it: a number, or `@channel`."""
    return int(chat) if re.fullmatch(r"-?\d{1,19}", chat) else chat


class Document(NamedTuple):
    name: str
    text: str


def _encoded(body: dict[str, Any]) -> tuple[bytes, str]:
    """The content and its type. A file can be uploaded only in a form."""
    if not isinstance(document := body.get("document"), Document):
        return msgspec.json.encode(body), "application/json"
    import httpx

    fields = {name: str(value) for name, value in body.items() if value is not document}
    form = httpx.Request(
        "POST", "/", data=fields, files={"document": (document.name, document.text.encode(), "text/plain")}
    )
    return form.read(), form.headers["Content-Type"]


def _post(url: str, body: dict[str, Any], timeout_s: float) -> tuple[int, str, bytes]:
    """The status, the Retry-After header and the content."""
    content, kind = _encoded(body)
    request = Request(url, content, {"Content-Type": kind})
    try:
        with urlopen(request, timeout=timeout_s) as response:
            return response.status, "", response.read()
    except HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.headers.get("Retry-After", ""), refusal.read()


class Bot:
    """Everything here raises CallFailed."""

    def __init__(self, context: Context) -> None:
        telegram = context.settings.notify.telegram
        self._token, self._variable = secret(context, "telegram"), variable(context, "telegram")
        if not (telegram and self._token):
            raise CallFailed(CallOutcome(error=missing_secret(context, "telegram"), permanent=True))
        if not re.fullmatch(r"[\w:.-]+", self._token, re.ASCII):
            raise CallFailed(CallOutcome(error=f"{self._variable} holds more than a bot's token", permanent=True))
        if not telegram.api_url.startswith(("http://", "https://")):
            raise CallFailed(CallOutcome(error="notify.telegram.api_url must start with https://", permanent=True))
        self._url = f"{telegram.api_url.rstrip('/')}/bot{self._token}"

    @property
    def id(self) -> str:
        return (self._token or "").partition(":")[0]

    def hide_token(self, text: str) -> str:
        # The part before the colon is the bot's public id, and the colon may have been escaped.
        return text.replace(self._token, "[token]").replace(self._token.rpartition(":")[2] or self._token, "[token]")

    def call(self, method: str, body: dict[str, Any], *, held_s: float = 0) -> Any:
        """`held_s` is how long the server was asked to keep the request."""
        try:
            status, retry_after, content = _post(f"{self._url}/{method}", body, CALL_TIMEOUT_S + held_s)
        except (OSError, HTTPException, ValueError) as error:
            cause = one_line(self.hide_token(str(getattr(error, "reason", error))))
            raise CallFailed(CallOutcome(error=f"Telegram cannot be reached ({cause})")) from None
        try:
            reply = msgspec.json.decode(content, type=_Reply)
        except (msgspec.DecodeError, UnicodeError):
            reply = _Reply(description="the answer is not the Bot API's")
        if not reply.ok:
            description = one_line(self.hide_token(reply.description))
            raise CallFailed(self._refusal(reply.error_code or status, retry_after, reply), description)
        return reply.result

    def _refusal(self, code: int, header: str, reply: _Reply) -> CallOutcome:
        moved_to = reply.parameters.migrate_to_chat_id
        wait_s = reply.parameters.retry_after or (float(header) if header.isdecimal() else None)
        blames_message = code in (400, 413) and not _ABOUT_THE_CHAT.search(reply.description)
        advice = f". {_ADVICE[code].format(variable=self._variable)}" if code in _ADVICE and not blames_message else ""
        return CallOutcome(
            error=f"Telegram answered {code}: {one_line(self.hide_token(reply.description))}{advice}",
            is_rejected=code in (400, 403, 413),
            code=code,
            permanent=300 <= code < 500 and code not in (408, 429) and not blames_message,
            blames_message=blames_message,
            # Beside a webhook a poll takes nothing from anybody, so it may be tried again.
            has_other_reader=code == 409 and "webhook" not in reply.description.lower(),
            retry_after_s=min(max(wait_s, 1), _RETRY_AFTER_MAX_S) if wait_s else None,
            moved_to=None if moved_to is None else str(moved_to),
        )

    def username(self) -> str:
        match self.call("getMe", {}):
            case {"username": str(name)}:
                return name
            case _:
                return ""

    def post(self, message: Message, document: Document | None = None) -> int | None:
        """Gives the id of a new message. There is no `parse_mode`, so text stays text."""
        chat = chat_id(message.chat)
        body: dict[str, Any] = {"chat_id": chat, "text": message.text, "link_preview_options": {"is_disabled": True}}
        if document:
            body = {"chat_id": chat, "caption": message.text, "document": document}
        if message.replaces:
            self.call("editMessageText", body | {"message_id": message.replaces})  # That removes its buttons too.
            return None
        if message.thread:
            body["message_thread_id"] = message.thread
        if message.buttons:
            row = [{"text": verb.title(), "callback_data": f"{verb}:{message.ask}"} for verb in ("approve", "reject")]
            body["reply_markup"] = {"inline_keyboard": [row]}
        elif message.keyboard:
            rows = [[{"text": button.label, "callback_data": button.data}] for button in message.keyboard]
            body["reply_markup"] = {"inline_keyboard": rows}
        match self.call("sendDocument" if document else "sendMessage", body):
            case {"message_id": int(message_id)}:
                return message_id
            case _:
                return None
