"""HTTP to a forge: paging, ETags and rate limits.

The token goes to the configured address and nowhere else. A link to the next page lends only its path, and a redirect
is followed only for a log, with no token.
"""

import contextlib
import hashlib
import ssl
import time
from collections.abc import Callable, Generator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import httpx
import msgspec

from reconciler import __version__, durable
from reconciler.config.guards.text import one_line
from reconciler.errors import Refused

T = TypeVar("T")

_TIMEOUT_S = 20
_PAGES_MAX = 200
_WAIT_MAX_S = 2 * 3600
_LOG_LINE_BYTES_MAX = 64 * 1024
_LOG_BYTES_MAX = 64 * 1024 * 1024


class ForgeError(Refused):
    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status
        """None if there was no answer."""

    @property
    def is_refusal(self) -> bool:
        """Asking again will get the same answer, until somebody acts."""
        return self.status is not None and self.status < 500

    @property
    def stops_everything(self) -> bool:
        return self.status in (None, 401)


class RateLimited(ForgeError):
    def __init__(self, wait_s: float | None) -> None:
        super().__init__("its rate limit is reached")
        self.wait_s = wait_s
        """None if the forge did not say."""


class _Page(msgspec.Struct, frozen=True):
    etag: str
    content: str
    next: str | None


@cache
def _system_certificates() -> ssl.SSLContext:
    """A company's own forge is signed by an authority that git trusts, and that httpx's bundle lacks."""
    return ssl.create_default_context()


class Client:
    def __init__(
        self, url: str, token: str, headers: dict[str, str], etags: Path | None, *, seconds_between_writes: float = 0
    ) -> None:
        self._url, self._token, self._cache_file = httpx.URL(url), token, etags
        self._headers = {"Authorization": f"Bearer {token}", **headers}
        agent = {"User-Agent": f"agent-reconciler/{__version__}"}
        self._http = httpx.Client(timeout=_TIMEOUT_S, headers=agent, verify=_system_certificates())
        self._write_gap_s, self._next_write = seconds_between_writes, 0.0
        self._cached: dict[str, _Page] = {}
        self._used: set[str] = set()
        self._has_news = False
        if etags:
            with contextlib.suppress(OSError, msgspec.DecodeError):  # It only saves requests.
                self._cached = msgspec.json.decode(etags.read_bytes(), type=dict[str, _Page])

    def close(self, *, forget_unused: bool = False) -> None:
        self._http.close()
        kept = {url: page for url, page in self._cached.items() if url in self._used or not forget_unused}
        if self._cache_file and (self._has_news or len(kept) < len(self._cached)):
            durable.replace(self._cache_file, msgspec.json.encode(kept), sync=False)

    def url(self, path: str, **query: str | int) -> httpx.URL:
        return httpx.URL(str(self._url).rstrip("/") + path, params=query or None)

    def get(self, shape: type[T], path: str, **query: str | int) -> T:
        return self._read(shape, self._page(self.url(path, **query)).content)

    def pages(self, shape: type[T], path: str, size: dict[str, int], **query: str | int) -> list[T]:
        """Each page of a list. `size` is the forge's parameter for a page's length."""
        url, found = self.url(path, **size, **query), list[T]()
        for _ in range(_PAGES_MAX):
            page = self._page(url, max(size.values()))
            found.append(self._read(shape, page.content))
            if page.next is None:
                return found
            url = self._url.copy_with(raw_path=url.join(page.next).raw_path)
        raise ForgeError(f"{path} has over {_PAGES_MAX} pages", 400)

    def write(self, shape: type[T], method: str, url: httpx.URL, body: dict[str, Any]) -> T:
        time.sleep(max(0, self._next_write - time.monotonic()))
        try:
            return self._read(shape, self._send(method, url, {}, body).text)
        finally:
            self._next_write = time.monotonic() + self._write_gap_s

    def query(self, shape: type[T], url: httpx.URL, body: dict[str, Any]) -> T:
        """A POST that only reads, as GraphQL's do. It needs no pause after it."""
        return self._read(shape, self._hidden(self._send("POST", url, {}, body).text))

    def remembered(self, name: str, find: Callable[[], str]) -> str:
        """A fact about the token that never changes, and that costs a request with no ETag to find out."""
        self._used.add(key := f"{name} {hashlib.sha256(self._token.encode()).hexdigest()[:16]}")
        if key not in self._cached and (found := find()):
            self._cached[key], self._has_news = _Page("", found, None), True
        return self._cached[key].content if key in self._cached else ""

    def log(self, path: str) -> Generator[str]:
        """Its lines, for as far as they can be had. A log is a help, and the check has failed without it too."""
        url = self.url(path)
        with contextlib.suppress(httpx.HTTPError, httpx.InvalidURL), contextlib.ExitStack() as opened:
            response = opened.enter_context(self._http.stream("GET", url, headers=self._headers))
            if response.has_redirect_location:
                elsewhere = url.join(response.headers["Location"])
                response = opened.enter_context(self._http.stream("GET", elsewhere, follow_redirects=True))
            for line in _lines_of(response) if response.is_success else ():
                yield self._hidden(line.decode(errors="replace").rstrip("\r"))

    def _page(self, url: httpx.URL, length: int = 0) -> _Page:
        self._used.add(key := str(url))
        known = self._cached.get(key)
        response = self._send("GET", url, {"If-None-Match": known.etag} if known else {})
        if known and response.status_code == 304:
            return known
        content = self._hidden(response.text)
        page = _Page(response.headers.get("ETag", ""), content, response.links.get("next", {}).get("url"))
        self._cached.pop(key, None)
        # When a full last page gets a successor, its own ETag stays the same.
        if page.etag and not (length and page.next is None and _length_of(content) >= length):
            self._cached[key], self._has_news = page, True
        return page

    def _send(self, method: str, url: httpx.URL, headers: dict[str, str], body: object = None) -> httpx.Response:
        try:
            response = self._http.request(method, url, headers=self._headers | headers, json=body)
        except httpx.HTTPError as error:
            cause = one_line(self._hidden(str(error))) or type(error).__name__
            raise ForgeError(f"{url.netloc.decode()} cannot be reached ({cause})") from None
        if response.is_success or response.status_code == 304:
            return response
        said = one_line(self._hidden(_message_in(response)))
        if _is_rate_limit(response, said):
            raise RateLimited(_wait_asked_for(response))
        if response.status_code == 401:
            raise ForgeError(f"{url.netloc.decode()} refuses the token (401: {said})", 401)
        if response.is_redirect:
            said = "it has moved, so check forge.url and forge.repository"
        raise ForgeError(f"{method} {url.path} was answered with {response.status_code}: {said}", response.status_code)

    def _read(self, shape: type[T], content: str) -> T:
        try:
            return msgspec.json.decode(content or "null", type=shape)
        except msgspec.DecodeError as error:
            raise ForgeError(f"its answer is not this API's ({error}); check forge.kind and forge.url", 502) from None

    def _hidden(self, text: str) -> str:
        """A stand-in for a token may be so short that it turns up by chance."""
        return text.replace(self._token, "[token]") if len(self._token) >= 12 else text


def _lines_of(response: httpx.Response) -> Generator[bytes]:
    """httpx's own way would gather a line that never ends for as long as the server sends it."""
    rest, size = b"", 0
    for piece in response.iter_bytes():
        *lines, rest = (rest + piece).split(b"\n")
        yield from lines
        rest, size = rest[-_LOG_LINE_BYTES_MAX:], size + len(piece)
        if size > _LOG_BYTES_MAX:
            break
    yield rest


def _length_of(content: str) -> int:
    """A list that comes inside an object comes with its total, which changes the ETag."""
    return len(msgspec.json.decode(content, type=list[msgspec.Raw])) if content.startswith("[") else 0


class _Complaint(msgspec.Struct):
    message: str = ""
    errors: Any = None


def _message_in(response: httpx.Response) -> str:
    try:
        complaint = msgspec.json.decode(response.content, type=_Complaint)
    except msgspec.DecodeError:
        return response.reason_phrase
    return complaint.message + (f" {complaint.errors}" if complaint.errors else "")


def _is_rate_limit(response: httpx.Response, said: str) -> bool:
    """A 403 may just as well mean a missing right."""
    spent = response.headers.get("X-RateLimit-Remaining") == "0"
    hinted = spent or "Retry-After" in response.headers or "rate limit" in said.lower()
    return response.status_code == 429 or (response.status_code == 403 and hinted)


def _wait_asked_for(response: httpx.Response) -> float | None:
    after, reset = response.headers.get("Retry-After", ""), response.headers.get("X-RateLimit-Reset", "")
    if after.isdecimal():
        return min(int(after) + 1, _WAIT_MAX_S)
    if reset.isdecimal() and response.headers.get("X-RateLimit-Remaining") == "0":
        return min(max(0, int(reset) - time.time()) + 1, _WAIT_MAX_S)
    return None
