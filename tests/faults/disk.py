"""A model of what a folder would hold after a power cut.

A file's bytes are safe once that file was synced, and a name once its folder was. Nothing else is assumed, which is
less than real file systems give. Git alone is granted more, since it syncs no folders: see `Cut.restore`.
"""

import os
import random
import shutil
import stat
from dataclasses import dataclass

LOSSES = ("dropped", "torn", "mixed")


@dataclass(frozen=True)
class Node:
    mode: int
    content: bytes | str | dict
    """A file's bytes, a link's target, or a folder's inode numbers by name."""
    changed_at: float


class Disk:
    def __init__(self, root):
        self._root = root
        self._held = {}
        self._synced = self._read_all()

    def close(self):
        for descriptor in self._held.values():
            os.close(descriptor)

    def _hold(self, path, flags=os.O_NOFOLLOW):
        """An inode that is held open keeps its number, and can be read after it has lost its name."""
        descriptor = os.open(path, os.O_PATH | flags)
        inode = os.fstat(descriptor).st_ino
        if self._held.setdefault(inode, descriptor) != descriptor:
            os.close(descriptor)
        return inode

    def _read(self, inode):
        descriptor = self._held[inode]
        status, path = os.fstat(descriptor), f"/proc/self/fd/{descriptor}"
        if stat.S_ISDIR(status.st_mode):
            content = {}
            for name in os.listdir(path):
                try:
                    content[name] = self._hold(f"{path}/{name}")
                except FileNotFoundError:
                    continue
        elif stat.S_ISLNK(status.st_mode):
            content = os.readlink("", dir_fd=descriptor)
        else:
            with open(path, "rb") as file:
                content = file.read()
        return Node(status.st_mode, content, status.st_mtime)

    def _read_all(self):
        self._top = self._hold(self._root)
        nodes = {}
        while unread := self._held.keys() - nodes.keys():
            nodes |= {inode: self._read(inode) for inode in unread}
        return nodes

    def sync(self, call):
        if call.name == "syncfs":
            self._synced = self._read_all()
        elif f"{call.path}/".startswith(f"{self._root}/"):
            inode = self._hold(call.descriptor, flags=0)
            self._synced[inode] = self._read(inode)

    def cut(self):
        return Cut(self._top, self._read_all(), dict(self._synced))


@dataclass(frozen=True)
class Cut:
    top: int
    written: dict
    synced: dict

    def restore(self, root, loss, seed=0):
        """Replace `root` with what survives.

        `dropped`: nothing that was not synced. `torn`: every name, and half of the bytes that were not synced.
        `mixed`: each file and folder takes its chance, but git's names stay together, as a journal keeps them.
        """
        chance, made = random.Random(seed), {}

        def make(path, inode, of_git):
            written, synced = self.written[inode], self.synced.get(inode)
            fate = chance.choice(("dropped", "torn", "kept")) if loss == "mixed" else loss
            safe = synced.content if synced else type(written.content)()
            if isinstance(written.content, dict):
                of_git = of_git or {"HEAD", "objects"} <= written.content.keys()
                names = safe if fate == "dropped" and not (of_git and loss == "mixed") else written.content
                os.mkdir(path)
                for name, child in sorted(names.items()):
                    make(f"{path}/{name}", child, of_git)
            elif isinstance(written.content, str):
                os.symlink(written.content, path)
            elif inode in made:
                os.link(made[inode], path)
            else:
                kept = len(safe) if written.content.startswith(safe) else 0
                torn = written.content[: (kept + len(written.content)) // 2]
                with open(made.setdefault(inode, path), "wb") as file:
                    file.write({"dropped": safe, "torn": torn, "kept": written.content}[fate])
                os.chmod(path, stat.S_IMODE(written.mode))
            os.utime(path, (written.changed_at,) * 2, follow_symlinks=False)

        shutil.rmtree(root)
        make(str(root), self.top, of_git=False)
