"""Reading files that other people and programs wrote."""

import errno
import io
import os
import stat
import unicodedata
from pathlib import Path

from reconciler.errors import Refused

StrPath = str | os.PathLike[str]


_KEY_BYTES_MAX = 16 * 1024


class Unreadable(Refused):
    """A file exists, but is not something we can take. The message leaves out its path."""


def open_regular(path: StrPath, *, follow_links: bool = False) -> int:
    """Open a regular file for reading, without blocking on a FIFO."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow_links else os.O_NOFOLLOW))
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path)) from None
    except OSError as error:
        problem = "is a symbolic link" if error.errno == errno.ELOOP else f"cannot be read: {error.strerror}"
        raise Unreadable(problem) from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise Unreadable("is not a regular file")
    return descriptor


def read_regular(path: StrPath, limit_bytes: int, *, follow_links: bool = False) -> bytes:
    with open(open_regular(path, follow_links=follow_links), "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit_bytes:
            raise Unreadable(f"is larger than the limit of {limit_bytes // 1024:,} KiB")
        return file.read(size)


def read_text(path: StrPath, limit_bytes: int) -> str:
    """Read a file that a person saved."""
    data = read_regular(path, limit_bytes, follow_links=True)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"is not UTF-8 text (line {line}); save it as UTF-8") from None


def _spellings(name: str) -> list[str]:
    """A Korean or accented name that was saved on macOS is decomposed, on disk or where it is written down."""
    return list(dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]))


def find_file(folder: Path, name: str) -> Path:
    """The path that a person means by a name, each part spelled as it is on disk."""
    for part in Path(name).parts:
        folder = next(filter(os.path.lexists, (folder / spelling for spelling in _spellings(part))), folder / part)
    return folder


def read_tail(path: StrPath, size_bytes: int) -> str:
    """The end of a log, or nothing if there is none."""
    try:
        with open(open_regular(path), "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(0, size - size_bytes))
            return file.read(min(size, size_bytes)).decode(errors="replace")
    except (FileNotFoundError, Unreadable):
        return ""


def signature(path: StrPath) -> str:
    """A value that changes whenever the file or folder does."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}"


def read_key(path: Path) -> str:
    """By cokacdir's own rules for `--key-file`."""
    try:
        key = read_regular(path, _KEY_BYTES_MAX).decode(errors="replace").strip()
    except FileNotFoundError:
        raise Refused(f"the key file {path} does not exist") from None
    except Unreadable as error:
        raise Refused(f"the key file {path} {error}") from None
    if os.lstat(path).st_mode & 0o077:
        raise Refused(f"the key file {path} is open to other users; run `chmod 600` on it")
    if not (key.isascii() and key.isprintable() and key):
        raise Refused(f"the key file {path} must hold the key alone, as plain text with no byte order mark")
    return key
