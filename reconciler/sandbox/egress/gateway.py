"""Stands between an agent and its model's API: it puts the real key in, counts each reply, and stops at the budget.

It has one upstream, which no request can change, and it follows no redirect. It passes only the calls that ask a
model for something. The same key could also store files or start batches, and those would be neither seen nor counted.
"""

import re
import socket
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes, urlencode, urlsplit

import h11
import msgspec

from reconciler.sandbox.egress import dialing
from reconciler.sandbox.egress.login import Login
from reconciler.sandbox.egress.metering import Meter
from reconciler.sandbox.egress.policy import Journal, Policy, Route
from reconciler.sandbox.egress.wire import Peer, passed_on, relayed

if TYPE_CHECKING:
    import ssl

_VERSION = rb"(?:/v[0-9]\w*)?"
_VERTEX = rb"(?:(?:/projects/[\w-]+/locations/[\w-]+)?/publishers/google)?"
_MODEL = _VERTEX + rb"/models/\w[\w.@-]*"
_CODE_ASSIST = rb"/v[0-9]\w*:"
"""Begins the calls of Gemini CLI with a login. It asks about its account before it asks a model."""
_METERED = re.compile(
    _VERSION + rb"(?:/(?:messages|responses(?:/compact)?|(?:chat/)?completions|embeddings)"
    rb"|" + _MODEL + rb":(?:generateContent|streamGenerateContent))"
    rb"|" + _CODE_ASSIST + rb"(?:generateContent|streamGenerateContent)"
)
_FREE = re.compile(
    _VERSION + rb"(?:/messages/count_tokens|/responses/input_tokens|/alpha/search"
    rb"|" + _MODEL + rb":(?:countTokens|embedContent|batchEmbedContents))"
    rb"|" + _CODE_ASSIST + rb"(?:countTokens|loadCodeAssist|fetchAdminControls|listExperiments|retrieveUserQuota)"
)
_LISTING = re.compile(_VERSION + rb"(?:/models|" + _MODEL + rb")")
# Whatever key the agent sends is dropped, or it could store the project's files under somebody else's account.
_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key", b"chatgpt-account-id")
_KEY_PARAMETERS = (b"key", b"$key", b"access_token")
_ERROR_BYTES_MAX = 1024 * 1024
_SECRET_BYTES_MIN = 8


class Gateway:
    def __init__(self, route: Route, policy: Policy, journal: Journal) -> None:
        self._policy, self._journal, self._version = policy, journal, route.version.encode()
        url, added = urlsplit(route.upstream), route.provider_headers | route.headers
        self._scheme, self._host, self._prefix = url.scheme, url.hostname or "", url.path.rstrip("/").encode()
        self._port = url.port or (443 if url.scheme == "https" else 80)
        self._outer = dialing.outer_proxy(policy.proxies, url.scheme, self._host, self._port)
        self._secrets = [value.removeprefix("Bearer ").encode() for value in added.values()]
        self._login = route.login and Login(route.login)
        self._query = [part.encode() for part in (url.query, urlencode(route.query)) if part]
        authority = url.netloc.rpartition("@")[2].encode("idna")
        # An encoded reply could not be counted.
        self._headers = [(b"host", authority), (b"accept-encoding", b"identity")]
        self._headers += [(name.encode(), value.encode()) for name, value in added.items()]
        # With no key of ours, the agent's own login goes through.
        self._replaced = [name for name, _ in self._headers] + [*(_KEY_HEADERS if route.headers or route.login else ())]
        self._origin = b""
        if self._outer and url.scheme == "http":
            self._origin, self._headers = b"http://" + authority, self._headers + self._outer.headers

    def serve(self, connection: socket.socket) -> None:
        """Each connection of the agent's keeps one to the upstream, so a request seldom waits for a handshake."""
        client, server = Peer(connection, h11.SERVER), None
        try:
            for request in client.requests():
                if not self._admit(client, request):
                    return
                try:
                    if server and (not server.start_again() or server.hung_up):
                        server.socket.close()
                        server = None
                    server = server or Peer(self._connect(), h11.CLIENT)
                    self._relay(client, request, server)
                except (OSError, h11.RemoteProtocolError) as error:
                    if client.http.our_state is not h11.SEND_RESPONSE:
                        raise
                    _fail(client, request, 502, "api_error", f"{self._host} could not be reached: {error}")
        finally:
            if server:
                server.socket.close()

    def _call(self, request: h11.Request) -> bytes:
        """Its path below the upstream's."""
        path = request.target.partition(b"?")[0]
        return path.removeprefix(self._prefix) if path.startswith(self._prefix + b"/") else b""

    def _admit(self, client: Peer, request: h11.Request) -> bool:
        call, allowance = self._call(request), self._policy.allowance
        known = {b"POST": (_METERED, _FREE), b"GET": (_LISTING,)}.get(request.method, ())
        if not any(pattern.fullmatch(call) for pattern in known):
            _fail(client, request, 404, "not_found_error", "the sandbox's gateway passes only calls to a model")
        elif allowance is not None and self._journal.charged >= allowance:
            self._journal.note_spent()
            # A 429 would be tried again, and would read as the provider's limit.
            _fail(client, request, 400, "invalid_request_error", "this task's token budget is spent")
        else:
            return True
        return False

    def _relay(self, client: Peer, request: h11.Request, server: Peer) -> None:
        path, _, query = request.target.partition(b"?")
        kept = [p for p in query.split(b"&") if p and unquote_to_bytes(p.partition(b"=")[0]) not in _KEY_PARAMETERS]
        kept += self._query
        version = b"" if re.match(rb"/v[0-9]", path) else self._version
        target = self._origin + version + path + (b"?" + b"&".join(kept) if kept else b"")
        headers = self._headers + passed_on(request, self._replaced)
        if self._login:
            login = self._login.token()
            token = login.access_token.encode()
            self._secrets += [] if token in self._secrets else [token]
            headers.append((b"authorization", b"Bearer " + token))
            headers += [(b"chatgpt-account-id", login.account.encode())] if login.account else []
        server.send(h11.Request(method=request.method, target=target, headers=headers))
        size, response = server.send_body(client.body()), server.response()
        if response.status_code >= 300:
            self._relay_error(client, response, server)
        elif _METERED.fullmatch(self._call(request)):
            streamed = b"event-stream" in dict(response.headers).get(b"content-type", b"")
            meter = Meter(self._journal.count, streamed=streamed)
            try:
                client.send(relayed(response))
                for piece in server.body():
                    client.send(h11.Data(data=meter.see(piece)))
            finally:
                meter.finish(size, agent_waits=client.socket.fileno() >= 0 and not client.hung_up)
            client.send(h11.EndOfMessage())
        else:
            client.send(relayed(response))
            client.send_body(server.body())

    def _relay_error(self, client: Peer, response: h11.Response, server: Peer) -> None:
        """A server that rejects a key may quote it."""
        body = b""
        for piece in server.body():
            if len(body := body + piece) > _ERROR_BYTES_MAX:
                break
        body = self._without_key(body)
        headers = passed_on(response, (b"content-length", b"transfer-encoding"))
        headers = [(name, self._without_key(value)) for name, value in headers]
        headers.append((b"content-length", b"%d" % len(body)))
        reason = self._without_key(response.reason)
        client.send(h11.Response(status_code=response.status_code, reason=reason, headers=headers))
        client.send_body([body] if body else [])

    def _without_key(self, text: bytes) -> bytes:
        for secret in self._secrets:
            text = text.replace(secret, b"[key]") if len(secret) >= _SECRET_BYTES_MIN else text
        return text

    def _connect(self) -> socket.socket:
        """The operator has named this upstream, so its address is not checked."""
        if not self._outer:
            connection = dialing.connect(dialing.resolve(self._host, self._port), self._port)
        elif self._scheme == "https":
            connection = dialing.tunnel(self._outer, self._host, self._port)[0]
        else:
            connection = dialing.connect_to(self._outer)
        return self._tls.wrap_socket(connection, server_hostname=self._host) if self._scheme == "https" else connection

    @cached_property
    def _tls(self) -> "ssl.SSLContext":
        import ssl

        context = ssl.create_default_context()
        for path in self._policy.ca_files:
            context.load_verify_locations(path)
        return context

    def get_ready(self) -> None:
        """Loading the certificates is slow, so it is done while the agent starts."""
        if self._scheme == "https":
            _ = self._tls


def _fail(client: Peer, request: h11.Request, status: int, kind: str, message: str) -> None:
    """In a shape that the clients of all three vendors can read."""
    error = {"type": "error", "error": {"type": kind, "code": status, "message": message}}
    client.answer(request, status, "Gateway", msgspec.json.encode(error), "application/json")
