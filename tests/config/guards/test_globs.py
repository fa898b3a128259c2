import re
from itertools import product
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.config.guards import globs
from reconciler.config.guards.globs import broken_rule, expressions, matches, may_overlap
from tests.support.outside_data import shared_rows


def test_the_cases_of_other_glob_libraries():
    rows = shared_rows("data/glob-cases.jsonl")
    assert rows
    assert [row for row in rows if matches(row["pattern"], row["path"]) != row["match"]] == []


@pytest.mark.parametrize(
    ("allowed", "forbidden", "path", "rule"),
    [
        ("src/*.py", "x", "src/.a.py", None),
        ("src/*.py", "x", "src/x/a.py", "paths"),
        ("src/*.py", "x", "src/a.py\n", "paths"),
        ("{src,lib}/", "x", "lib/x/a.py", None),
        ("app/[id]/*", "x", "app/[id]/page.tsx", None),
        ("**", "docs/legal", "docs/legal/terms.md", "forbidden_paths"),
        ("**", "docs/**", "docs/a\nb", "forbidden_paths"),
        ("**", "비밀/", normalize("NFD", "비밀/키.txt"), "forbidden_paths"),
    ],
)
def test_rules(allowed, forbidden, path, rule):
    assert broken_rule(path, [allowed], [forbidden]) == rule


@pytest.mark.parametrize(("one", "other"), [("src/**", "docs/**"), ("**/*.md", "src/*.py"), ("src/*", "src/a/b")])
def test_scopes_that_are_apart(one, other):
    assert not may_overlap(one, other)


_globs = st.lists(st.sampled_from(["a", "b", "*", "**", "a*", "*b", "{a,ab}", "?"]), min_size=1, max_size=3).map(
    "/".join
)


@given(_globs, _globs)
def test_no_overlap_is_missed(one, other):
    names = ["a", "b", "ab"]
    paths = [*names, *(f"{x}/{y}" for x in names for y in names), *(f"{x}/a/{y}" for x in names for y in names)]
    assert may_overlap(one, other) or not any(matches(one, path) and matches(other, path) for path in paths)


def test_long_scopes_are_compared_only_where_they_could_meet(monkeypatch):
    compared = []
    monkeypatch.setattr(globs, "may_overlap", lambda *pair: compared.append(pair) or True)
    scopes = {f"t{n}": [f"src/t{n}/file{m}.py" for m in range(300)] for n in range(30)} | {"wide": ["src/t7/**"]}
    index = globs.GlobIndex(scopes)

    found = {name: list(index.overlapping(paths, name.__ne__)) for name, paths in scopes.items()}

    assert {name: others for name, others in found.items() if others} == {"t7": ["wide"], "wide": ["t7"]}
    assert len(compared) == 2


_PIECES = ["a", "b.c", "/", "*", "**", "**/", "?", "{a,b/}", "{,c}", "{1..2}", "[ab]", "\\*", "é", "."]


@given(st.lists(st.sampled_from(_PIECES), min_size=1, max_size=4).map("".join), st.booleans())
def test_a_path_is_never_ruled_out_by_the_quick_look_alone(pattern, forbidding):
    names = ["a", "b", "b.c", "ab.c", "c", "1", "a2", "é", "*", "[ab]", ".a"]
    compiled = [re.compile(each) for each in expressions([pattern], forbidding=forbidding)]

    for path in (*names, *map("/".join, product(names, names))):
        assert matches(pattern, path, forbidding=forbidding) == any(each.fullmatch(path) for each in compiled)
