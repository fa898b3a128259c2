"""The scope guard: what a change may not do."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from reconciler.checks.model.evidence import Violation
from reconciler.config.compiled import Scope
from reconciler.config.guards.globs import broken_rule, first_match
from reconciler.config.guards.secrets import find_secrets
from reconciler.config.guards.text import printable
from reconciler.git import lfs
from reconciler.git.command import failure
from reconciler.git.repository import ABSENT, SUBMODULE, SYMLINK, Difference, Repository
from reconciler.git.risk import added_lines
from reconciler.merge.model.work import Work
from reconciler.store.context import Context

_HOPS_MAX = 40
_PIECE_BYTES = 64 * 1024


def as_violations(rules: Mapping[str, str]) -> list[Violation]:
    return [Violation(path=printable(path), rule=rule) for path, rule in sorted(rules.items())]


def judge_paths(context: Context, top: Path | None, scope: Scope, paths: Iterable[str]) -> dict[str, str]:
    """The rule that each path breaks by its name alone."""
    layout = context.layout
    # A landing writes into the checkout, where it could otherwise plant an approval or a marker.
    ours = (layout.state, layout.events, layout.gates, layout.locks, layout.incoming, layout.capabilities)
    kept = [f"{folder.relative_to(top)}/" for folder in ours if top and folder.is_relative_to(top)]
    found: dict[str, str] = {}
    for path in paths:
        if rule := broken_rule(path, scope.paths, scope.forbidden_paths):
            found[path] = rule
        elif scope.ceiling is not None and not first_match(scope.ceiling, path):
            found[path] = "paths"
        elif f"{path}/".startswith(tuple(kept)):
            found[path] = "workspace_state"
    return found


def judge(context: Context, repository: Repository, work: Work, old: str, new: str) -> dict[str, str]:
    """The first rule that each path breaks on the way from one tree to another."""
    changes = repository.differences(old, new)
    found = judge_paths(context, repository.top, work.scope, (change.path for change in changes))
    for change in changes:
        if SUBMODULE in (change.old_mode, change.new_mode):
            found.setdefault(change.path, "submodule")
    if any(SYMLINK in (change.old_mode, change.new_mode) for change in changes):
        changed = {change.path for change in changes}
        # A link that was left alone can be led outside by a change to another.
        for path in _escaping_links(repository, new) - (_escaping_links(repository, old) - changed):
            found.setdefault(path, "symlink")
    for path in gaining_secrets(repository, work, changes):
        found.setdefault(path, "secret")
    return found


def _escaping_links(repository: Repository, tree: str) -> set[str]:
    entries = repository.objects.fields("ls-tree", "-r", "-z", tree)
    links = [entry.split("\t", 1) for entry in entries if entry.startswith(SYMLINK)]
    targets = {path: os.fsdecode(repository.blob(head.split()[2])) for head, path in links}
    return {path for path in targets if escapes(path, targets)}


def escapes(link: str, targets: Mapping[str, str]) -> bool:
    """Follows a link as the kernel would, through the tree's other links."""
    here: list[str] = []
    ahead, hops = link.split("/")[::-1], 0
    while ahead:
        name = ahead.pop()
        if name == ".git" or (name == ".." and not here):
            return True
        if name == "..":
            here.pop()
        elif (target := targets.get("/".join([*here, name]))) is not None:
            if target.startswith("/") or (hops := hops + 1) > _HOPS_MAX:
                return True
            ahead += target.split("/")[::-1]
        elif name not in ("", "."):
            here.append(name)
    return False


def gaining_secrets(repository: Repository, work: Work, changes: list[Difference]) -> dict[str, set[str]]:
    """Each path with the waivers that it would need. Only new lines count, and a file that was moved has none."""
    known = {change.old_blob for change in changes}
    files = [change for change in changes if change.new_mode != ABSENT and change.new_blob not in known]
    found: dict[str, set[str]] = {}
    for file in files:
        before, after = (
            lfs.content_of(repository.lfs_store, repository.blob(blob)) for blob in (file.old_blob, file.new_blob)
        )
        # Without its NUL bytes, UTF-16 reads as text.
        added = added_lines(before, after).replace(b"\0", b"")
        rules = {secret.rule for secret in find_secrets(added.decode(errors="replace"))}
        if needed := {f"{rule}@{hashlib.sha256(added).hexdigest()[:16]}" for rule in rules} - {*work.waivers}:
            found[file.path] = needed
    return found


def _sha256_of(repository: Repository, blob: str) -> str | None:
    """None if there is no such blob. A pinned file may be a large one, so it is never held whole."""
    with repository.objects.start("cat-file", "blob", blob) as process:
        assert process.stdout
        digest = hashlib.sha256()
        while piece := process.stdout.read(_PIECE_BYTES):
            digest.update(piece)
        errors = process.communicate()[1]
    if process.returncode not in (0, 128):
        raise failure("cat-file", process.returncode, errors)
    return None if process.returncode else digest.hexdigest()


def broken_pins(repository: Repository, pins: Mapping[str, str], *trees: str) -> dict[str, str]:
    """A pinned file must match in each tree. One that git does not track is read from the repository's folder."""
    found: dict[str, str] = {}
    for path, pinned in pins.items():
        digests = {_sha256_of(repository, f"{tree}:{path}") for tree in trees}
        if not any(digests) and (file := (repository.top or repository.path) / path).is_file():
            with open(file, "rb") as content:
                digests = {hashlib.file_digest(content, "sha256").hexdigest()}
        if digests != {pinned}:
            found[path] = "pins"
    return found
