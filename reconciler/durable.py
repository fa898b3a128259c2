"""Writing files so that nobody sees half of one, and a power cut loses none that was synced."""

import os
from pathlib import Path


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not os.path.isdir(folder):
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def write_draft(path: str | Path, data: bytes, *, sync: bool, mode: int = 0o666) -> str:
    """Write beside `path`, under a hidden name that no other process uses."""
    folder = os.path.dirname(path) or "."
    draft = f"{folder}/.{os.getpid()}.{id(data):x}.draft"
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    try:
        descriptor = os.open(draft, flags, mode)
    except FileNotFoundError:
        make_folder(Path(folder))
        descriptor = os.open(draft, flags, mode)
    try:
        write_all(descriptor, data)
        if sync:
            os.fsync(descriptor)
    except OSError:
        os.unlink(draft)
        raise
    finally:
        os.close(descriptor)
    return draft


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def replace(path: str | Path, data: bytes, *, sync: bool = False, mode: int = 0o666) -> None:
    """`sync` covers the content. The name is safe once its folder is synced."""
    draft = write_draft(path, data, sync=sync, mode=mode)
    try:
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def create(path: Path, data: bytes, *, sync: bool = False, mode: int = 0o666) -> bool:
    """Like `replace`, but leaves a file that is already there, and says whether it made one."""
    if os.path.lexists(path):
        return False
    draft = write_draft(path, data, sync=sync, mode=mode)
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    finally:
        os.unlink(draft)
    return True


def move_aside(source: Path, folder: Path, name: str) -> Path:
    """Move a file into a folder, under a name that overwrites nothing."""
    make_folder(folder)
    target, number = folder / name, 1
    while os.path.lexists(target):
        number += 1
        target = folder / f"{name}.{number}"
    try:
        os.rename(source, target)
    except OSError:
        import shutil

        shutil.move(source, target)  # Another file system.
    sync_folder(folder)
    sync_folder(source.parent)
    return target
