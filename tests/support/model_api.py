"""A scripted model API, speaking as much of Anthropic's, OpenAI's and Google's as their CLIs need.

    python model_api.py SCRIPT.json REQUESTS.jsonl COMMAND...

serves on loopback for as long as the command runs. It makes no outgoing connection and checks no key,
but lists those that it was sent in the file `keys`, beside REQUESTS.jsonl.
A script is a list of replies, one for each request that offers tools; the last one repeats. A reply has any of

    text          what the model says
    tool          a [name, arguments] call
    status, body  an HTTP error in place of the reply
    stalls        if true, the request is never answered
    headers       more response headers
    finish        why the reply ends, in the words of Anthropic's or Google's API
    in_two        if true, Google's API sends a first chunk that does not yet say what was cached
    drops         if true, the stream ends after its first event
    prompt_tokens the size that Google's API gives for the request
    subagent      a script of its own for the subagent that this reply starts, whose task must be SUBTASK

Every reply costs TOKENS, in the sense of a budget, and CACHE_READ.
"""

import json
import subprocess
import sys
import threading
import uuid
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice, takewhile
from pathlib import Path

PORT = 8765
FRESH, OUTPUT, CACHE_READ = 900, 100, 5000
TOKENS = FRESH + OUTPUT
SUBTASK = "Do the part of the subagent."
_ASIDES = ("Reply with ONLY the suggestion", "memory extraction subagent", "generate a very short title")
"""Requests that offer tools, and are no step of the work. They come at any moment, so they take none of the script."""
_RUN = uuid.uuid4().hex[:8]  # Agents ignore an id that their session already has.


def error(status, kind, message):
    """A reply that each of the three APIs might give."""
    return {"status": status, "body": {"type": "error", "error": {"code": status, "type": kind, "message": message}}}


def _anthropic(request, reply, number):
    usage = {"input_tokens": FRESH - 300, "cache_creation_input_tokens": 300, "cache_read_input_tokens": CACHE_READ}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply["text"]})] if "text" in reply else []
    if "tool" in reply:
        name, arguments = reply["tool"]
        opening = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        blocks.append((opening, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
    for index, (opening, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": reply.get("finish", "tool_use" if "tool" in reply else "end_turn")}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}


def _openai(request, reply, number):
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    if "text" in reply:
        content = [{"type": "output_text", "text": reply["text"]}]
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}", "content": content}
        yield {"type": "response.output_item.done", "item": item}
    if "tool" in reply:
        name, arguments = reply["tool"]
        item = {"type": "function_call", "call_id": f"call_{number}", "name": name, "arguments": json.dumps(arguments)}
        item |= {"namespace": "collaboration"} if name.endswith("_agent") else {}
        yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": FRESH + CACHE_READ,
        "input_tokens_details": {"cached_tokens": CACHE_READ},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": 30},
        "total_tokens": TOKENS + CACHE_READ,
    }
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


def _google(request, reply, number):
    parts = [{"text": reply["text"]}] if "text" in reply else []
    parts += [{"functionCall": {"name": reply["tool"][0], "args": reply["tool"][1]}}] if "tool" in reply else []
    usage = {
        "promptTokenCount": reply.get("prompt_tokens", FRESH + CACHE_READ),
        "cachedContentTokenCount": CACHE_READ,
        "candidatesTokenCount": OUTPUT - 30,
        "thoughtsTokenCount": 30,
        "totalTokenCount": TOKENS + CACHE_READ,
    }
    if reply.get("in_two"):
        early = {name: count for name, count in usage.items() if name != "cachedContentTokenCount"}
        yield {"candidates": [{"content": {"role": "model", "parts": [{"text": "Well."}]}}], "usageMetadata": early}
    yield {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reply.get("finish", "STOP")}],
        "usageMetadata": usage,
    }


def _code_assist(request, reply, number):
    """Google's API for a login, which wraps the other one."""
    return ({"response": event} for event in _google(request, reply, number))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _answer(self, status, kind, text, headers=()):
        self.send_response(status)
        for name, value in {"content-type": kind, **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def _is_from_subagent(self, request):
        if "input" in request:  # Codex gives a subagent the whole conversation, and names it in a header.
            return "x-openai-subagent" in self.headers
        turns = request.get("messages") or request["contents"]
        return SUBTASK in json.dumps(list(takewhile(lambda turn: turn["role"] not in ("assistant", "model"), turns)))

    def _next(self, request):
        server = self.server
        with server.lock, server.requests.open("a") as requests:
            print(json.dumps(request), file=requests)
            own = next((reply["subagent"] for reply in server.script if "subagent" in reply), None)
            who = "subagent" if own and self._is_from_subagent(request) else "main"
            server.served[who] += 1
            script = own if who == "subagent" else server.script
            return f"{_RUN}{who}{server.served[who]}", script[min(server.served[who], len(script)) - 1]

    def do_POST(self):
        request, path = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.path.split("?")[0]
        with self.server.requests.with_name("keys").open("a") as keys:
            print(*filter(None, map(self.headers.get, ("x-api-key", "authorization", "x-goog-api-key"))), file=keys)
        if path.endswith(":loadCodeAssist"):
            account = {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project"}
            return self._answer(200, "application/json", json.dumps(account))
        request = request.get("request", request)
        speakers = {"internal:streamGenerateContent": _code_assist}
        speakers |= {"/messages": _anthropic, "/responses": _openai, ":streamGenerateContent": _google}
        speak = next((speaker for ending, speaker in speakers.items() if path.endswith(ending)), None)
        if speak is None:
            return self._answer(404, "application/json", "{}")
        number, reply = 0, {"text": "A side reply."}
        if (request.get("tools") or speak is _openai) and not any(mark in json.dumps(request) for mark in _ASIDES):
            number, reply = self._next(request)
        if reply.get("stalls"):
            threading.Event().wait()
        if "status" in reply:
            return self._answer(
                reply["status"], "application/json", json.dumps(reply["body"]), reply.get("headers", ())
            )
        text = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in islice(speak(request, reply, number), 1 if reply.get("drops") else None)
        )
        return self._answer(200, "text/event-stream", text, reply.get("headers", ()))


def main(script, requests, *command):
    server = ThreadingHTTPServer(("127.0.0.1", PORT), _Handler)
    server.script, server.requests = json.loads(Path(script).read_text()), Path(requests)
    server.lock, server.served = threading.Lock(), Counter()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
