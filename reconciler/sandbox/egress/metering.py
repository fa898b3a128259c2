"""Reads the usage out of one reply of a model's API, as it passes.

The shape of the usage says whose API it is, so a compatible server of any vendor is counted too. Anthropic's and
OpenAI's figures are running totals, so the largest of each stands. Google says only at the end how much of the prompt
was cached, so its figures are held back until then, and the last ones stand.
"""

import contextlib
import re
from collections.abc import Callable

import msgspec
from msgspec import Struct, field

from reconciler.sandbox.egress.policy import Tokens

_BYTES_PER_TOKEN = 4
_HELD_BYTES_MAX = 64 * 1024 * 1024
_OPENING = re.compile(rb'"(?:response\.created|candidates|choices)"')
_ENDING = re.compile(rb'"response\.(?:completed|incomplete)"|"finish(?:Reason|_reason)": ?"|^data: ?\[DONE\]')
_NONE = (0, 0, 0, 0)
_APART = ("compaction", "advisor_message")
"""The kinds of Anthropic's iterations that its top-level figures leave out."""


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    # Anthropic's input leaves out what was cached. OpenAI's includes it, and gives that part in the details.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    input_tokens_details: _Details | None = None
    iterations: "list[_Usage] | None" = None
    type: str | None = None
    # Those of OpenAI's chat completions.
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None

    def counts(self) -> tuple[int, ...]:
        details = self.input_tokens_details or self.prompt_tokens_details or _Details()
        cached, stored = details.cached_tokens or 0, details.cache_write_tokens or 0
        fresh = (self.input_tokens or self.prompt_tokens or 0) - cached - stored
        written = self.output_tokens or self.completion_tokens or 0
        return fresh, self.cache_creation_input_tokens or stored, self.cache_read_input_tokens or cached, written

    def counts_apart(self) -> tuple[int, ...]:
        return _sum(_NONE, *(each.counts() for each in self.iterations or () if each.type in _APART))


def _sum(*counts: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(sum, zip(*counts, strict=True)))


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
        self._totals = self._apart = self._counted = _NONE
        self._google: tuple[int, ...] | None = None
        self._told = self._failed = self._opened = self._ended = False

    def see(self, piece: bytes) -> bytes:
        if len(self._held) < _HELD_BYTES_MAX:
            self._held += piece
        if self._streamed and b"\n" in piece:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._see_line(line)
        elif not self._streamed and piece.rstrip().endswith((b"}", b"]")):
            self._read(self._held)
            self._settle(with_google=True)
        return piece

    def finish(self, request_bytes: int, *, agent_waits: bool = False) -> None:
        """Hanging up before the usage comes must not make a reply free.

        A provider's own failure is free, and so is a stream that it drops while the agent still waits. The agent asks
        again, and that reply is counted.
        """
        if self._streamed:
            self.see(b"\n")
        if agent_waits and self._opened and not self._ended:
            return
        self._settle(with_google=True)
        if not (self._told or self._failed):
            self._count(Tokens(estimated=request_bytes // _BYTES_PER_TOKEN + 1))

    def _see_line(self, line: bytearray) -> None:
        self._opened = self._opened or bool(_OPENING.search(line))
        self._ended = self._ended or bool(_ENDING.search(line))
        if b'"usage' in line or b'"error"' in line:
            self._read(line[5:])
        self._settle(with_google=self._ended)

    def _settle(self, *, with_google: bool) -> None:
        totals = self._google if with_google and self._google else _sum(self._totals, self._apart)
        if totals != self._counted:
            self._count(Tokens(*(now - then for now, then in zip(totals, self._counted, strict=True))))
            self._counted = totals

    def _read(self, text: bytearray) -> None:
        with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            found: _Event | list[_Event] = _EVENTS.decode(bytes(text))
            for event in found if isinstance(found, list) else [found]:
                self._take(event)

    def _take(self, event: _Event) -> None:
        self._failed = self._failed or bytes(event.error) != b"null"
        if usage := event.usage:
            self._totals = tuple(map(max, self._totals, usage.counts()))
            self._apart, self._told = tuple(map(max, self._apart, usage.counts_apart())), True
        elif event.google and any(counts := event.google.counts()):
            self._google, self._told = counts, True
        for inner in (event.message, event.response):
            if isinstance(inner, _Event):
                self._take(inner)
