"""The format of one line of the ledger, and of a record's own file."""

import zlib
from functools import cache
from typing import Any, Union

import msgspec

from reconciler.config.settings import Settings
from reconciler.core.mutation import Move
from reconciler.core.record import FORMAT, Record
from reconciler.errors import Refused
from reconciler.store.kinds import KINDS

_CHECKSUM_BYTES = len(b',"crc":"00000000"}')


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    commit: int
    at: float
    opening: bool = False
    """Whether the line opens a segment. Such a line holds all live records, and changes nothing."""
    actions: tuple[Move, ...] = ()
    records: tuple[Any, ...] = ()
    """Each changed record, whole."""
    retired: tuple[tuple[str, str], ...] = ()
    """The kind and id of those that are no longer live."""


class _Version(msgspec.Struct):
    format: int


@cache
def entry_decoder() -> "msgspec.json.Decoder[Entry]":
    any_record: Any = Union[tuple(KINDS.values())]  # noqa: UP007 - the members are known only at run time
    fields = [("records", tuple[any_record, ...], ())]
    typed: Any = msgspec.defstruct("TypedEntry", fields, bases=(Entry,), kw_only=True)
    return msgspec.json.Decoder(typed)


def encode_entry(entry: Entry) -> bytes:
    body = msgspec.json.encode(entry)[:-1]
    return b'%b,"crc":"%08x"}\n' % (body, zlib.crc32(body))


def is_whole(line: bytes) -> bool:
    """Whether a line, without its newline, matches its checksum."""
    return line[-_CHECKSUM_BYTES:] == b',"crc":"%08x"}' % zlib.crc32(line[:-_CHECKSUM_BYTES])


def decode_entry(line: bytes, settings: Settings) -> Entry:
    """In today's shape, whatever its `format` says. The settings supply what an earlier format did not store."""
    try:
        if _format_of(line) == FORMAT:
            return entry_decoder().decode(line)
        from reconciler.store.migrations import upgrade_entry

        return msgspec.convert(upgrade_entry(msgspec.json.decode(line), settings), entry_decoder().type)
    except msgspec.DecodeError as error:
        raise Refused(f"the ledger holds a record that this release cannot read ({error}); upgrade it") from None


def encode_record(record: Record) -> bytes:
    """The record's own file. It opens with what is no part of the record: the format, and its reason as a sentence."""
    heading = msgspec.json.encode({"format": FORMAT, "reason": str(record.reason)})[:-1]
    return msgspec.json.format(b"%b,%b" % (heading, msgspec.json.encode(record)[1:])) + b"\n"


def decode_record(data: bytes, kind: type[Record], settings: Settings) -> Record:
    if _format_of(data) == FORMAT:
        return msgspec.json.decode(data, type=kind)
    from reconciler.store.migrations import upgrade_record

    return msgspec.convert(upgrade_record(msgspec.json.decode(data), settings), kind)


def _format_of(data: bytes) -> int:
    if data.startswith(b'{"format":%d,' % FORMAT):
        return FORMAT
    if (version := msgspec.json.decode(data, type=_Version).format) > FORMAT:
        raise Refused(f"state/ is in format {version}, and this release reads up to {FORMAT}; upgrade agent-reconciler")
    return version
