"""Tells the new ignored files that somebody wrote from those that a test run, a build or a tool has left.

An ignore rule such as `lib/` or `build/` also covers source folders of that name. Source code counts as written unless
something shows that it was generated. Where there is doubt, a file counts only if the rest of the work refers to it.
"""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname, join, splitext

from reconciler.files import Unreadable, read_regular
from reconciler.git.command import Git, nul_separated
from reconciler.git.repository import Repository

_WRITTEN_BYTES_MAX = 1024 * 1024
_WRITTEN_FILES_MAX = 100
_SOURCE = re.compile(
    r"\.([cm]?[jt]s|[jt]sx|vue|svelte|astro|s[ac]ss|less|coffee|pyx?|rb|go|rs|java|kts?|scala|swift|cs|fs|php|p[lm]|lua"
    r"|dart|exs?|erl|hs|ml|clj|zig|jl|[rR]|[ch]|cc|[ch]pp|mm?|(ba)?sh|proto)$"
)
_DATA = re.compile(r"\.(json|ya?ml|toml|ini|xml|[ct]sv|txt|md|sql|graphql|html|css|j2|tmpl|svg|png|jpe?g)$")
_CACHE = re.compile(
    r"(^|/)(node_modules|bower_components|site-packages|__pycache__|[^/]*\.(egg|dist)-info"
    r"|\.(venv|tox|nox|gradle|next|nuxt|turbo|hypothesis|[^/]*cache))(/|$)|\.py[co]$"
)
_CACHE_SIGNS = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt")
_NEVER_WRITTEN = re.compile(
    r"(^|/)(\.|(_*generated_*|htmlcov|lcov-report|vendor|Pods|deps)/)"
    r"|(^|/)(_+version_*\.|version\.|secrets?\.|credentials|local_settings\.)[^/]*$"
    r"|[._-](min|bundle|gen|generated|g|pb|pb2|pb2_grpc|local)\.\w+$"
)
_BUILD_NAMES = "build|dist|out|output|target|obj|gen|site|public|static|coverage|te?mp"
_BUILD_FOLDER = re.compile(rf"(.*[-_])?({_BUILD_NAMES})([-_.].*)?", re.IGNORECASE)
_OUTPUT_FOLDER = re.compile(
    rf"(.*[-_])?({_BUILD_NAMES}|bin|reports?|results|artifacts|logs?|scratch|cache|v?env)([-_.].*)?", re.IGNORECASE
)
_SCRATCH_FOLDER = re.compile(r"_.*|dist|out|obj|gen|te?mp|scratch|v?env", re.IGNORECASE)
_TESTS = re.compile(r"(^|/)_*(tests?|specs?|examples?)_*/")
_OUTPUT_SIGN = re.compile(r"\.(map|d\.ts|tsbuildinfo|o|class)$|/index\.html$")
_GENERATED = re.compile(
    rb"\A.{0,600}?(@generated|auto-?generated|generated (by|from|file|automatically)|automatically generated"
    rb"|do not edit)|sourceMappingURL=|Object\.defineProperty\(exports, .__esModule|^[^\n]{2000}",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_COMPILED_FROM = {
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), (".ts", ".tsx", ".mts", ".cts", ".jsx", ".coffee", ".vue")),
    **dict.fromkeys((".c", ".cpp", ".h"), (".pyx", ".y", ".l")),
    ".css": (".scss", ".sass", ".less"),
}
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "build.gradle")
_NAMED_BY_FOLDER = re.compile(r"(^|/)(index|__init__|mod)\.\w+$|\.go$")


def rules_covering(repository: Repository, git: Git, paths: Iterable[str]) -> dict[str, str]:
    """The ignore rule of each path that has one, by the operator's rules and those in this git's folder."""
    own = repository.own_file("core.excludesfile", "ignore")
    options = ("-c", f"core.excludesFile={own}", "check-ignore", "--no-index", "--verbose", "-z", "--stdin")
    # A leading colon would be taken for a pathspec's magic.
    fields = git.fields(*options, stdin=nul_separated(f"./{path}" for path in paths), ok=(0, 1))
    return {path[2:]: rule for rule, path in zip(fields[2::4], fields[3::4], strict=True) if rule[0] != "!"}


def ignored_in(repository: Repository, commit: str, paths: Collection[str]) -> list[str]:
    """Those of the paths that the ignore rules of this commit, or the operator's own, cover."""
    if not paths:
        return []
    files = sorted({join(folder, ".gitignore") for path in paths for folder in folders_of(path)})
    with tempfile.TemporaryDirectory(dir=repository.scratch) as top:
        for name in files:
            if content := repository.blob(f"{commit}:{name}"):
                Path(top, name).parent.mkdir(parents=True, exist_ok=True)
                Path(top, name).write_bytes(content)
        return sorted(rules_covering(repository, repository.objects.on_files(Path(top)), paths))


def folders_of(path: str) -> list[str]:
    """The folders that a path is in, from the top, whose name is empty."""
    parts = path.rstrip("/").split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]


def without_caches(paths: Collection[str]) -> list[str]:
    """Leaves out installed dependencies and tools' caches, which can always be made again."""
    signed = tuple(f"{dirname(path)}/" for path in paths if path.endswith(_CACHE_SIGNS))
    return [path for path in paths if not (_CACHE.search(path) or path.startswith(signed))]


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def is_referred_to(path: str, texts: Mapping[str, bytes]) -> bool:
    """Whether one of these files' texts names a data file, or has a line that could import a source file."""
    folder, module = basename(dirname(path)), basename(path).partition(".")[0]
    for other, text in texts.items():
        if not is_source(path):
            words = [basename(path)]
        elif _NAMED_BY_FOLDER.search(path):
            words = [folder or module]
        else:
            words = [module] if dirname(other) == dirname(path) else [module, folder or module]
        patterns = [re.compile(rb"(?<![\w-])%s(?![\w-])" % re.escape(os.fsencode(word))) for word in words]
        lines = text.split(b"\n") if other != path and patterns[0].search(text) else ()
        if any(all(pattern.search(line) for pattern in patterns) for line in lines):
            return True
    return False


def content_of(file: Path) -> bytes:
    """Empty for a link, and for a file that is too large to have been written by hand."""
    with suppress(OSError, Unreadable):
        return read_regular(file, _WRITTEN_BYTES_MAX)
    return b""


class IgnoredFiles:
    """The new ignored files of a checkout, each with its rule, beside the files that are `visible` to git."""

    def __init__(self, top: Path, rules: Mapping[str, str], visible: Collection[str]) -> None:
        self._top, self._visible = top, visible
        self._rules = {path: rules[path] for path in without_caches(rules)}

    def written(self, added_texts: Callable[[], dict[str, bytes]]) -> set[str]:
        """Those that are part of the work. `added_texts` gives the lines that the rest of it adds to each file."""
        groups: dict[str, list[str]] = defaultdict(list)
        for path in self._rules:
            groups[self._new_folder(path) or path].append(path)
        plain, doubtful = set[str](), set[str]()
        for root, paths in groups.items():
            if candidates := [path for path in paths if self._may_be_written(path)]:
                is_output = self._looks_like_output(root, paths)
                plain.update(path for path in candidates if is_source(path) and not is_output)
                doubtful.update(path for path in candidates if is_source(path) or self._may_be_an_input(path))
        found = new = plain
        texts = added_texts() if doubtful - plain else {}
        while doubtful - found and (texts := texts | {path: content_of(self._top / path) for path in new}):
            new, texts = {path for path in doubtful - found if is_referred_to(path, texts)}, {}
            found = found | new
        # What stands beside source code in an ignored folder belongs with it.
        folders = {dirname(path) for path in found if is_source(path) and self._new_folder(path)}
        return found | {path for path in self._rules if dirname(path) in folders and self._may_be_written(path)}

    @cached_property
    def _known_folders(self) -> set[str]:
        """A `.gitkeep` does not make a folder one of the project's own."""
        return {"", *(folder for path in self._visible if basename(path)[:1] != "." for folder in folders_of(path))}

    @cached_property
    def _namesakes(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for path in self._visible:
            found[basename(path).partition(".")[0]].append(path)
        return found

    def _new_folder(self, path: str) -> str:
        """The outermost folder around it in which git sees nothing. Empty if there is none."""
        return next((folder for folder in folders_of(path) if folder not in self._known_folders), "")

    def _new_part(self, path: str) -> str:
        return path.removeprefix(f"{dirname(self._new_folder(path) or path)}/")

    def _is_beside_a_manifest(self, folder: str) -> bool:
        parent = dirname(folder)
        return bool(folder) and (not parent or any(join(parent, name) in self._visible for name in _MANIFESTS))

    def _may_be_written(self, path: str) -> bool:
        if not (is_source(path) or _DATA.search(path)) or _NEVER_WRITTEN.search(self._new_part(path)):
            return False
        root = self._new_folder(path)
        if self._is_beside_a_manifest(root) and _BUILD_FOLDER.fullmatch(basename(root)):
            return False
        # A rule that spells out a file's name is no accident.
        if basename(self._rules[path]) == basename(path) or self._is_compiled(path):
            return False
        file = self._top / path
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _WRITTEN_BYTES_MAX:
            return False
        return not (is_source(path) and _GENERATED.search(content_of(file)))

    def _is_compiled(self, path: str) -> bool:
        """Whether its source stands beside it, or in another folder of its package, as `src/a.ts` for `lib/a.js`."""
        stem, suffix = splitext(re.sub(r"\.d\.([cm]?)ts$", r".\1js", path))
        if any(stem + other in self._visible for other in _COMPILED_FROM.get(suffix, ())):
            return True
        root, suffixes = self._new_folder(path), (suffix, ".js", *_COMPILED_FROM.get(suffix, ()))
        if suffix not in _COMPILED_FROM or not self._is_beside_a_manifest(root):
            return False
        names = {basename(stem) + other for other in suffixes}
        return any(
            basename(other) in names and dirname(root) in folders_of(other)[:-1] and not _TESTS.search(other)
            for other in self._namesakes.get(basename(path).partition(".")[0], ())
        )

    def _looks_like_output(self, root: str, paths: list[str]) -> bool:
        if len(paths) > _WRITTEN_FILES_MAX:
            return True
        folders = {name for path in paths for name in self._new_part(path).split("/")[:-1]}
        if basename(root) in folders and self._is_among_its_kind(root, paths):
            folders.discard(basename(root))
        if any(map(_OUTPUT_FOLDER.fullmatch, folders)) or any(map(_OUTPUT_SIGN.search, paths)):
            return True
        if not self._is_beside_a_manifest(root):
            return False
        settings = b"".join(content_of(self._top / dirname(root) / name) for name in ("package.json", "tsconfig.json"))
        is_named = re.search(rb"""["' /]%s["' /]""" % re.escape(os.fsencode(basename(root))), settings)
        return bool(is_named) or any(map(self._is_compiled, paths))

    def _is_among_its_kind(self, root: str, paths: list[str]) -> bool:
        """Whether the folder is part of a package in the same language, as `lib/coverage/` is beside `lib/app.js`."""
        if self._is_beside_a_manifest(root) or _TESTS.search(root) or _SCRATCH_FOLDER.fullmatch(basename(root)):
            return False
        suffixes = {splitext(path)[1] for path in paths if is_source(path)}
        return any(dirname(other) == dirname(root) and splitext(other)[1] in suffixes for other in self._visible)

    def _may_be_an_input(self, path: str) -> bool:
        """Tests also name the data files that they write, so only a fixture or a folder among the sources counts."""
        if any(map(_OUTPUT_FOLDER.fullmatch, self._new_part(path).split("/")[:-1])):
            return False
        if re.search(r"(^|/)(_*fixtures_*|testdata)/", path):
            return True
        root, rule = self._new_folder(path), basename(self._rules[path]).strip("*")
        by_its_name = rule and fnmatchcase(basename(path), basename(self._rules[path]))
        return bool(root) and not (by_its_name or self._is_beside_a_manifest(root))
