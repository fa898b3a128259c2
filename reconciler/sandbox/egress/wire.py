"""HTTP/1.1 on a socket, parsed by h11, and the relaying that the proxy and the gateway share."""

import contextlib
import select
import socket
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import h11

Headers = list[tuple[bytes, bytes]]

_CHUNK_BYTES = 256 * 1024
_HEAD_BYTES_MAX = 128 * 1024
# These describe one connection, so they are not passed on. Transfer-Encoding is, since h11 frames the body by it.
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"expect", b"host"}


class Peer:
    """One end of a conversation. `role` is ours."""

    def __init__(self, connection: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.socket = connection
        self.http = h11.Connection(role, max_incomplete_event_size=_HEAD_BYTES_MAX)

    def receive(self) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.socket.recv(_CHUNK_BYTES))
        return event

    def send(self, *events: h11.Event) -> None:
        self.socket.sendall(b"".join(self.http.send(event) or b"" for event in events))

    def requests(self) -> Iterator[h11.Request]:
        """A client's, for as long as its connection can be used again."""
        while isinstance(request := self.receive(), h11.Request):
            yield request
            if not self.start_again():
                return

    def response(self) -> h11.Response:
        while isinstance(event := self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionError("it closed the connection without an answer")
        return event

    def body(self) -> Iterator[bytes]:
        """Each piece as it arrives."""
        if self.http.they_are_waiting_for_100_continue:
            self.send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := self.receive(), h11.Data):
            yield bytes(event.data)

    def send_body(self, pieces: Iterable[bytes]) -> int:
        """Returns its size."""
        size = 0
        for piece in pieces:
            self.send(h11.Data(data=piece))
            size += len(piece)
        self.send(h11.EndOfMessage())
        return size

    def answer(self, request: h11.Request, status: int, reason: str, body: bytes, kind: str = "text/plain") -> None:
        """With words of our own. The request is read to its end first, or the client might see only a reset."""
        if self.http.their_state is h11.SEND_BODY:
            for _ in self.body():
                pass
        headers = [("content-type", kind), ("content-length", str(len(body))), ("connection", "close")]
        self.send(h11.Response(status_code=status, reason=reason.encode("ascii", "replace"), headers=headers))
        self.send_body([] if request.method == b"HEAD" else [body])

    def start_again(self) -> bool:
        reusable = self.http.our_state is h11.DONE and self.http.their_state is h11.DONE
        if reusable:
            self.http.start_next_cycle()
        return reusable

    @property
    def hung_up(self) -> bool:
        """Between two requests, a server that has anything to say has closed the connection."""
        watching = select.poll()
        watching.register(self.socket, select.POLLIN)
        return bool(watching.poll(0))


def passed_on(message: h11.Request | h11.Response, without: Iterable[bytes] = ()) -> Headers:
    dropped = {*_HOP_BY_HOP, *without}
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")  # With both, two servers could disagree on where the message ends.
    return [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]


def relayed(response: h11.Response) -> h11.Response:
    return h11.Response(status_code=response.status_code, reason=response.reason, headers=passed_on(response))


def splice(one: socket.socket, other: socket.socket) -> None:
    """Copy both ways until both have ended. An end that stops sending can still be answered."""

    def copy(source: socket.socket, target: socket.socket) -> None:
        ending = socket.SHUT_WR
        try:
            while data := source.recv(_CHUNK_BYTES):
                target.sendall(data)
        except OSError:
            ending = socket.SHUT_RDWR
        with contextlib.suppress(OSError):
            target.shutdown(ending)

    back = threading.Thread(target=copy, args=(other, one), daemon=True)
    back.start()
    copy(one, other)
    back.join()
