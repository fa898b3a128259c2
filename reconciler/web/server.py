"""Listens on loopback, and runs the dashboard there."""

import secrets
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn

from reconciler.api.shared import SharedReconciler
from reconciler.errors import Refused
from reconciler.web.app import make_app
from reconciler.web.token import HOW_TO_CHOOSE, chosen_token, make_output_private, token_problem

_ADDRESS = "127.0.0.1"


def serve(root: Path, port: int, more_hosts: Sequence[str], announce: Callable[[str], None]) -> None:
    with SharedReconciler(root) as shared, _listen(port) as listener:
        # A token that we make is in no file, where an agent could read it. A person's own is never printed.
        given = chosen_token(shared.context)
        if problem := token_problem(given):
            raise Refused(f"{problem}. Unset it to get a new token at each start, or {HOW_TO_CHOOSE}")
        if not given:
            make_output_private()
        token = given or secrets.token_urlsafe(24)
        app = make_app(shared, token, more_hosts)
        announce(f"http://{_ADDRESS}:{listener.getsockname()[1]}/" + ("" if given else f"?token={token}"))
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,  # It would hold the link with the token.
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_ADDRESS, port))
    except OSError as error:
        raise Refused(f"cannot listen on port {port}: {error.strerror}. Choose another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
