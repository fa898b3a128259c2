"""Connects to Temporal with the settings' address, TLS files and API key."""

import asyncio
import dataclasses
import re
import time
import zlib
from collections.abc import Sequence

from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.service import RetryConfig, RPCError, TLSConfig

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.errors import Refused
from reconciler.store.context import Context

TROUBLES = (RPCError, RuntimeError, TimeoutError)
"""What a call raises when Temporal does not serve it. RuntimeError is the library's for a failed connection."""

_CONNECT_TIMEOUT_S = 10
_CALLS_AT_ONCE = 4
_COMPRESS_FROM_BYTES = 16 * 1024  # Smaller payloads stay readable in Temporal's own tools.
_COMPRESSED = b"binary/zlib"


class _Compression(PayloadCodec):
    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            Payload(metadata={"encoding": _COMPRESSED}, data=zlib.compress(payload.SerializeToString()))
            if len(payload.data) >= _COMPRESS_FROM_BYTES
            else payload
            for payload in payloads
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            Payload.FromString(zlib.decompress(payload.data))
            if payload.metadata.get("encoding") == _COMPRESSED
            else payload
            for payload in payloads
        ]


CONVERTER = dataclasses.replace(DataConverter.default, payload_codec=_Compression())


def _tls(context: Context) -> TLSConfig | None:
    tls = context.settings.temporal.tls
    if tls is None:
        return None

    def read(field: str) -> bytes | None:
        name = getattr(tls, field)
        try:
            return context.layout.resolve(name).read_bytes() if name else None
        except OSError as error:
            raise Refused(f"temporal.tls.{field} names {name}, which cannot be read: {error.strerror}") from None

    if bool(tls.cert_file) != bool(tls.key_file):
        raise Refused("temporal.tls needs both cert_file and key_file, or neither")
    return TLSConfig(
        server_root_ca_cert=read("ca_file"),
        client_cert=read("cert_file"),
        client_private_key=read("key_file"),
        domain=tls.server_name,
    )


async def connect(context: Context, *, persistent: bool = False) -> Client:
    """A call that fails says so at once, unless `persistent`. An API key turns TLS on."""
    temporal = context.settings.temporal
    connecting = Client.connect(
        temporal.address,
        namespace=temporal.namespace,
        api_key=context.environment.get(temporal.api_key_env, "").strip() or None,
        tls=_tls(context),
        data_converter=CONVERTER,
        retry_config=None if persistent else RetryConfig(max_retries=1),
    )
    try:
        return await asyncio.wait_for(connecting, _CONNECT_TIMEOUT_S)
    except ValueError as error:
        raise Refused(f"Temporal's address ({temporal.address}) or TLS files cannot be used: {error}") from None


def describe_trouble(context: Context, error: Exception) -> str:
    if isinstance(error, Refused):
        return str(error)
    # A failed connection is described by a Rust value, whose innermost message is the cause.
    quoted = re.findall(r'"([^"]+)"', str(error)) if isinstance(error, RuntimeError) else []
    cause = one_line(redact(quoted[-1] if quoted else str(error) or "no answer"), 300)
    return f"Temporal at {context.settings.temporal.address} is unavailable ({cause})"


class Link:
    """One connection for many callers. While it cannot be made, they share one try a second, and its error."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._connecting: asyncio.Task[Client] | None = None
        self._began = 0.0
        self.turn = asyncio.Semaphore(_CALLS_AT_ONCE)
        """Held around calls, so that a burst of ours cannot crowd out the workers' heartbeats."""

    async def client(self) -> Client:
        task = self._connecting
        if task is None or (task.done() and task.exception() and time.monotonic() - self._began > 1):
            task = self._connecting = asyncio.create_task(connect(self._context))
            self._began = time.monotonic()
        return await task
