"""An examiner's files: taking them out of its clone, keeping them as one text, and laying them over a checkout."""

import difflib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from reconciler.config.guards.globs import first_match
from reconciler.config.values import Value
from reconciler.errors import Refused
from reconciler.git.clone import Clone
from reconciler.git.fresh_clone import remove_folder
from reconciler.git.repository import Repository
from reconciler.store.blobs import load_blob
from reconciler.store.layout import Layout

_BYTES_MAX = 512 * 1024


class ExamFile(Value, frozen=True, kw_only=True):
    content: bytes
    original: bytes = b""
    """The file as it was before the examiner edited it."""
    is_executable: bool = False

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @property
    def original_text(self) -> str:
        return self.original.decode(errors="replace")

    def diff(self, path: str = "") -> list[str]:
        old, new = self.original_text.splitlines(), self.text.splitlines()
        return list(difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", lineterm=""))


Paper = dict[str, ExamFile]
"""By their paths. Each is whole, so it can be run whatever an author has done to the same file."""


def collect(repository: Repository, folder: Path, base: str, test_paths: Sequence[str]) -> Paper:
    """The tests that were added or edited in a clone. Raises Refused if they are too large."""
    repository.keep_new_objects_apart()
    paper, room = Paper(), _BYTES_MAX
    for change in repository.differences(base, Clone(repository, folder).snapshot().tree):
        if change.new_mode.startswith("100") and first_match(test_paths, change.path) and change.path.isprintable():
            content, original = repository.blob(change.new_blob), repository.blob(change.old_blob)
            paper[change.path] = ExamFile(content=content, original=original, is_executable="755" in change.new_mode)
            if (room := room - len(content)) < 0:
                raise Refused(f"its test files are past the limit of {_BYTES_MAX // 1024} KiB")
    return paper


def encode_paper(paper: Paper) -> str:
    return msgspec.json.encode(paper).decode()


def decode_paper(text: str) -> Paper:
    return msgspec.json.decode(text, type=Paper)


def paper_diff(layout: Layout, digest: str) -> str:
    """What the examiner has written, as a patch."""
    paper = decode_paper(load_blob(layout, digest))
    return "".join(f"{line}\n" for path, file in paper.items() for line in file.diff(path))


def lay_over(paper: Paper, checkout: Path) -> None:
    """Whatever is in a file's way is removed. A link that the change has made is never followed."""
    for path, file in paper.items():
        target = checkout / path
        for folder in reversed(Path(path).parents[:-1]):
            if (checkout / folder).is_symlink() or (checkout / folder).is_file():
                (checkout / folder).unlink()
        remove_folder(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(file.content)
        target.chmod(0o755 if file.is_executable else 0o644)
