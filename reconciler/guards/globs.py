"""Globs on paths in a repository: `*` stays within a folder, `**` crosses, dotfiles match, `dir/` means `dir/**`."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import product
from unicodedata import normalize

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


@lru_cache(maxsize=1024)
def _compiled(pattern: str, forbidding: bool) -> list[re.Pattern[str]]:
    return [re.compile(expression) for expression in expressions([pattern], forbidding=forbidding)]


def matches(pattern: str, path: str, *, forbidding: bool = False) -> bool:
    return any(expression.fullmatch(normalize("NFC", path)) for expression in _compiled(pattern, forbidding))


def first_match(patterns: Iterable[str], path: str) -> str | None:
    return next((pattern for pattern in patterns if matches(pattern, path)), None)


def broken_rule(path: str, paths: Iterable[str], forbidden_paths: Iterable[str]) -> str | None:
    """The key of `allowed_resources` that rules out this path."""
    if any(matches(pattern, path, forbidding=True) for pattern in forbidden_paths):
        return "forbidden_paths"
    return None if first_match(paths, path) else "paths"


@lru_cache(maxsize=4096)
def _spelled_out(pattern: str) -> str:
    """What every path that it matches begins with."""
    return re.split(r"[*?\[{\\]", pattern)[0]


def may_overlap(one: str, other: str) -> bool:
    """Whether some path could match both. It errs toward yes."""
    if not all(map(str.__eq__, _spelled_out(one), _spelled_out(other))):
        return False
    from bracex import expand

    return any(_paths_meet(a.split("/"), b.split("/")) for a, b in product(expand(_whole(one)), expand(_whole(other))))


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
