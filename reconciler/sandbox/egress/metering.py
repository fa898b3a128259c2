"""Reads the usage out of one reply of a model's API, as it passes.

The shape of the usage says whose API it is, so a compatible server of any vendor is counted too. Each figure in a
stream is a running total for its reply, so the largest one stands.
"""

import contextlib
from collections.abc import Callable

import msgspec
from msgspec import Struct, field

from reconciler.sandbox.egress.policy import Tokens

_BYTES_PER_TOKEN = 4
_HELD_BYTES_MAX = 64 * 1024 * 1024


class _Details(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    # Anthropic's input leaves out what was cached. OpenAI's includes it, and gives that part in the details.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    input_tokens_details: _Details | None = None
    # Those of OpenAI's chat completions.
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None

    def counts(self) -> tuple[int, ...]:
        details = self.input_tokens_details or self.prompt_tokens_details
        cached = (details and details.cached_tokens) or 0
        fresh = (self.input_tokens or self.prompt_tokens or 0) - cached
        written = self.output_tokens or self.completion_tokens or 0
        return fresh, self.cache_creation_input_tokens or 0, self.cache_read_input_tokens or cached, written


class _GoogleUsage(Struct, rename="camel"):
    prompt_token_count: int = 0
    tool_use_prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0
    total_token_count: int = 0

    def counts(self) -> tuple[int, ...]:
        given, cached = self.prompt_token_count + self.tool_use_prompt_token_count, self.cached_content_token_count
        written = max(self.total_token_count - given, self.candidates_token_count + self.thoughts_token_count)
        return given - cached, 0, cached, written


class _Event(Struct):
    usage: _Usage | None = None
    google: _GoogleUsage | None = field(default=None, name="usageMetadata")
    message: "_Event | str | None" = None
    response: "_Event | str | None" = None
    error: msgspec.Raw = msgspec.Raw(b"null")


_EVENTS = msgspec.json.Decoder(_Event | list[_Event])


class Meter:
    """The count of an attempt's tokens.

    A piece is counted before it is passed on, so the agent's next request finds it counted.
    """

    def __init__(self, count: Callable[[Tokens], None], *, streamed: bool) -> None:
        self._count, self._streamed = count, streamed
        self._held = bytearray()
        self._totals = (0, 0, 0, 0)
        self._told = self._failed = False

    def see(self, piece: bytes) -> bytes:
        if len(self._held) < _HELD_BYTES_MAX:
            self._held += piece
        if self._streamed and b"\n" in piece:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and (b'"usage' in line or b'"error"' in line):
                    self._read(line[5:])
        elif not self._streamed and piece.rstrip().endswith((b"}", b"]")):
            self._read(self._held)
        return piece

    def finish(self, request_bytes: int) -> None:
        """Hanging up before the usage comes must not make a reply free. A provider's own failure is free."""
        if self._streamed:
            self.see(b"\n")
        if not (self._told or self._failed):
            self._count(Tokens(estimated=request_bytes // _BYTES_PER_TOKEN + 1))

    def _read(self, text: bytearray) -> None:
        with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            found: _Event | list[_Event] = _EVENTS.decode(bytes(text))
            for event in found if isinstance(found, list) else [found]:
                self._take(event)

    def _take(self, event: _Event) -> None:
        self._failed = self._failed or bytes(event.error) != b"null"
        if usage := event.usage or event.google:
            before, self._totals = self._totals, tuple(map(max, self._totals, usage.counts()))
            self._told = True
            if self._totals != before:
                self._count(Tokens(*(now - then for now, then in zip(self._totals, before, strict=True))))
        for inner in (event.message, event.response):
            if isinstance(inner, _Event):
                self._take(inner)
