"""A set of file names that costs about their length. A `set` of a year's markers would double a process's memory."""

from zlib import crc32

_BUCKETS = 2048


class NameSet:
    """Names are searched for as text in a short bucket, between slashes, which no file name holds."""

    def __init__(self, packed: bytes = b"") -> None:
        """What is not `pack`'s work gives the empty set."""
        buckets = packed.split(b"\0")
        self._buckets = buckets if len(buckets) == _BUCKETS else [b"/"] * _BUCKETS

    def __contains__(self, name: bytes) -> bool:
        return b"/%b/" % name in self._buckets[crc32(name) % _BUCKETS]

    def __len__(self) -> int:
        return b"".join(self._buckets).count(b"/") - _BUCKETS

    def add(self, name: bytes) -> None:
        """Add a name, which must be new."""
        self._buckets[crc32(name) % _BUCKETS] += name + b"/"

    def pack(self) -> bytes:
        return b"\0".join(self._buckets)
