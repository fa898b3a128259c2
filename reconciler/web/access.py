"""Who may look, and who may decide.

A script sends the token as a Bearer header, and may do both. A browser trades the token for two secrets. A cookie
lets it look. But browsers send cookies to every port of a host, so also to a server that an agent has started.
Deciding therefore takes a key, which the page keeps in its own origin's storage and sends as a header. No other site
can read that or send such a header, so it is the defence against forged requests as well.
"""

import hmac
import re
from urllib.parse import parse_qs, quote, urlencode

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from reconciler.config.limits import PROMPT_BYTES_MAX
from reconciler.web.rendering import SIGN_IN_STYLE_HASH, render

_COOKIE_AGE_S = 30 * 86400
_SIGN_IN_BYTES_MAX = 64 * 1024
_BODY_BYTES_MAX = 4 * PROMPT_BYTES_MAX
"""A form spells a byte with up to three. This leaves it to each request to say that its text is too long."""
_PLAIN_TEXT = re.compile(r"/static/|/tasks/[^/]+/(?!change).")
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' '{SIGN_IN_STYLE_HASH}'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _same(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(), secret.encode())


def _is_cross_site(request: Request) -> bool:
    """Following a link here is harmless; anything else that another origin makes a browser do is not."""
    headers = request.headers
    if "origin" in headers and headers["origin"].partition("://")[2] != headers["host"]:
        return True
    followed_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed_link


def _length_problem(request: Request) -> str | None:
    headers, limit = request.headers, _SIGN_IN_BYTES_MAX if request.scope["path"] == "/sign-in" else _BODY_BYTES_MAX
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > limit:
        return f"A request states its length, of at most {limit // 1024:,} KiB."
    return None


def _address(request: Request) -> str:
    """Where the person was going, without the token."""
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    return request.scope["path"] + (f"?{query}" if query else "")


def _landing(address: str, key: str) -> str:
    """Only a page can put the key away. So the way to a plain text leads through the front page, which goes on."""
    path, mark, query = address.partition("?")
    ours = f"/{quote(path.lstrip('/'))}{mark}{quote(query, safe='=&+%')}"
    return f"/#{urlencode({'key': key, 'then': ours})}" if _PLAIN_TEXT.match(ours) else f"{ours}#key={key}"


async def read_form(request: Request) -> dict[str, str]:
    return {name: values[-1] for name, values in parse_qs((await request.body()).decode(errors="replace")).items()}


class Access(BaseHTTPMiddleware):
    def __init__(self, app: ASGIApp, token: str) -> None:
        super().__init__(app)
        self._token = token
        name, self._cookie, self._key = (
            hmac.new(token.encode(), purpose, "sha256").hexdigest() for purpose in (b"name", b"look", b"decide")
        )
        self._cookie_name = f"reconcile-{name[:8]}"  # Two dashboards share one cookie jar.

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = await self._intercept(request) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    async def _intercept(self, request: Request) -> Response | None:
        headers = request.headers
        if _is_cross_site(request):
            return PlainTextResponse("Another site may not use this dashboard.", 403)
        if problem := _length_problem(request):
            return PlainTextResponse(problem, 413)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer.strip(), self._token):
            return None
        if request.scope["path"] == "/sign-in":
            if request.method != "POST":
                return _ask_for_token("/")
            form = await read_form(request)
            return self._sign_in(request, form.get("token", ""), form.get("next", "/"))
        if request.method == "GET" and "token" in request.query_params:
            return self._sign_in(request, request.query_params["token"], _address(request))
        if not _same(request.cookies.get(self._cookie_name, ""), self._cookie):
            return _ask_for_token(_address(request))
        if request.method not in ("GET", "HEAD") and not _same(headers.get("x-reconcile-key", ""), self._key):
            return PlainTextResponse("Nothing was decided. To decide at this address, sign in here once more.", 403)
        return None

    def _sign_in(self, request: Request, offered: str, path: str) -> Response:
        if not _same(offered.strip(), self._token):
            return _ask_for_token(path, wrong=True)
        landing = _landing(path, self._key)
        if request.headers.get("sec-fetch-site") == "cross-site":
            # A browser withholds a strict cookie from every redirect of a visit that another site began. It sends the
            # cookie when a page of ours goes on by itself.
            response = PlainTextResponse("Signing in…", headers={"Refresh": f"0; url={landing}"})
        else:
            response = RedirectResponse(landing, 303)
        secure = request.scope["scheme"] == "https"
        response.set_cookie(
            self._cookie_name, self._cookie, _COOKIE_AGE_S, httponly=True, samesite="strict", secure=secure
        )
        return response


def _ask_for_token(path: str, *, wrong: bool = False) -> Response:
    response = render("sign_in", {"next": path, "wrong": wrong}, status=401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
