"""An HTTP server on loopback that hands each request to one function."""

import contextlib
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes


class Served:
    """`answer` gives a status, headers and a body, or None to hang up."""

    def __init__(self, answer):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = answer
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if answer := self.server.answer(Request(self.command, self.path, self.headers, body)):
            status, headers, content = answer
            with contextlib.suppress(OSError):  # Whoever asked may have been killed.
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(content)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

    do_GET = do_POST = do_PATCH = _serve

    def log_message(self, *_):
        pass
