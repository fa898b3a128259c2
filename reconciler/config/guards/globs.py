"""Globs on paths in a repository: `*` stays within a folder, `**` crosses, dotfiles match, `dir/` means `dir/**`."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import chain, islice, product
from unicodedata import normalize

_SPECIAL = re.compile(r"[*?\[{\\]")
_PAIRS_MAX = 100
_COMPARISONS_MAX = 2000
_WILD = re.compile(r"[*?\[\]]")


def _whole(pattern: str) -> str:
    return f"{pattern}**" if pattern.endswith("/") else pattern


def expressions(patterns: Iterable[str], *, forbidding: bool = False) -> list[str]:
    """Regular expressions for `re.fullmatch`. To forbid a folder is to forbid what it holds."""
    from wcmatch import glob

    # A Korean or accented name from macOS is decomposed, and must not slip past a composed pattern, or the reverse.
    globs = list(dict.fromkeys(normalize(form, _whole(pattern)) for pattern in patterns for form in ("NFC", "NFD")))
    globs += [f"{each}/**" for each in globs if forbidding and "*" not in each.rpartition("/")[2]]
    # Brackets also stand for themselves, since `app/[id]/page.tsx` is a usual name for a file.
    globs += [each.replace("[", "\\[") for each in globs if "[" in each]
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX | glob.CASE
    return [expression for each in globs for expression in glob.translate(each, flags=flags)[0]]


@lru_cache(maxsize=8192)
def _compiled(pattern: str, forbidding: bool) -> list[re.Pattern[str]]:
    return [re.compile(expression) for expression in expressions([pattern], forbidding=forbidding)]


def glob_problem(pattern: str) -> str | None:
    """Why it cannot be matched against paths, if it cannot. A plain path is no trouble, and most are plain."""
    try:
        if _SPECIAL.search(pattern):
            _compiled(pattern, True)
    except Exception as error:  # wcmatch exports no class for a pattern that expands too far.
        too_many = "limit" in str(error).lower()
        return "its braces expand to over 1,000 patterns; use * in their place" if too_many else str(error)
    return None


@lru_cache(maxsize=8192)
def _cues(pattern: str) -> set[str]:
    """Pieces of text, of which every path that the pattern matches holds one."""
    if not pattern.isascii() or "[" in pattern or "\\" in pattern:
        return {""}
    from bracex import expand

    return {max(re.split(r"[*?/]", each), key=len) for each in (expand(pattern) if "{" in pattern else [pattern])}


def matches(pattern: str, path: str, *, forbidding: bool = False) -> bool:
    path = normalize("NFC", path)
    # Compiling the default test paths would take most of a job's time, and a path is near to few of them.
    if not any(map(path.__contains__, _cues(pattern))):
        return False
    return any(expression.fullmatch(path) for expression in _compiled(pattern, forbidding))


def first_match(patterns: Iterable[str], path: str) -> str | None:
    return next((pattern for pattern in patterns if matches(pattern, path)), None)


def broken_rule(path: str, paths: Iterable[str], forbidden_paths: Iterable[str]) -> str | None:
    """The key of `allowed_resources` that rules out this path."""
    if any(matches(pattern, path, forbidding=True) for pattern in forbidden_paths):
        return "forbidden_paths"
    return None if first_match(paths, path) else "paths"


def spelled_out(pattern: str) -> str:
    """What every path that it matches begins with."""
    return _SPECIAL.split(pattern, maxsplit=1)[0]


def may_overlap(one: str, other: str) -> bool:
    """Whether some path could match both. It errs toward yes."""
    if not all(map(str.__eq__, spelled_out(one), spelled_out(other))):
        return False
    from bracex import ExpansionLimitException, expand

    try:
        ones, others = (expand(_whole(pattern), limit=_PAIRS_MAX) for pattern in (one, other))
    except ExpansionLimitException:
        return True
    pairs = product(ones, others)
    return len(ones) * len(others) > _PAIRS_MAX or any(_paths_meet(a.split("/"), b.split("/")) for a, b in pairs)


def lies_within(pattern: str, outer: Sequence[str]) -> bool:
    """Whether `outer` matches all that the pattern does, going by a few paths that it matches. It errs toward yes."""
    from bracex import expand

    def examples(glob: str) -> Iterator[str]:
        for folders in ("", "q0/", "q0/q1/q2/"):
            path = re.sub(r"(?<![^/])\*\*$", f"{folders}*", re.sub(r"(?<![^/])\*\*/", folders, glob))
            yield re.sub(r"\*+|\?", "\u2400", path)

    globs = expand(_whole(pattern))
    return pattern in outer or all(first_match(outer, path) for glob in globs for path in examples(glob))


class GlobIndex:
    """Many owners' globs, by their literal beginnings, so that one is compared only with those that it could meet."""

    def __init__(self, globs_by_owner: Mapping[str, Iterable[str]]) -> None:
        self._by_start: dict[str, list[tuple[str, str]]] = {}
        for owner, patterns in globs_by_owner.items():
            for pattern in patterns:
                self._by_start.setdefault(spelled_out(pattern), []).append((owner, pattern))
        self._starts = sorted(self._by_start)

    def overlapping(self, patterns: Iterable[str], is_wanted: Callable[[str], bool]) -> Iterator[str]:
        """Each wanted owner that may overlap, once. It is for advice, so it gives up after a bounded search."""
        found: set[str] = set()
        for pattern, (owner, other) in islice(self._candidates(patterns), _COMPARISONS_MAX):
            if owner not in found and is_wanted(owner) and may_overlap(pattern, other):
                found.add(owner)
                yield owner

    def _candidates(self, patterns: Iterable[str]) -> Iterator[tuple[str, tuple[str, str]]]:
        for pattern in patterns:
            start = spelled_out(pattern)
            longer = range(bisect_left(self._starts, start), bisect_left(self._starts, f"{start}\U0010ffff"))
            for other in chain((start[:size] for size in range(len(start))), (self._starts[at] for at in longer)):
                yield from ((pattern, entry) for entry in self._by_start.get(other, ()))


def _paths_meet(one: list[str], other: list[str]) -> bool:
    @cache
    def meet(i: int, j: int) -> bool:
        if i == len(one) or j == len(other):
            return i == len(one) and j == len(other)
        if "**" in (one[i], other[j]):
            return meet(i + 1, j) or meet(i, j + 1) or meet(i + 1, j + 1)
        return _names_meet(one[i], other[j]) and meet(i + 1, j + 1)

    return meet(0, 0)


def _names_meet(one: str, other: str) -> bool:
    a, b = _WILD.split(one), _WILD.split(other)
    if len(a) == 1 or len(b) == 1:
        return fnmatchcase(one, other) or fnmatchcase(other, one)
    return (a[0].startswith(b[0]) or b[0].startswith(a[0])) and (a[-1].endswith(b[-1]) or b[-1].endswith(a[-1]))


def as_name(path: str) -> str:
    """A glob that matches this one path."""
    return re.sub(r"([*?\[\]{}\\])", r"\\\1", path)
