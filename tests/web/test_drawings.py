"""The graph's layout, the chart's bars and the diff's lines."""

import re
from datetime import date
from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from reconciler.web import chart
from reconciler.web.diffs import LINES_MAX, parse_diff
from reconciler.web.graph import draw
from tests.support.project import Project


@given(st.lists(st.sets(st.integers(0, 8), max_size=3), min_size=1, max_size=60))
def test_parts_come_below_what_they_need_and_cover_no_part_or_edge(picks):
    needs = tuple((f"s{n}", tuple(f"s{p}" for p in sorted(picked) if p < n)) for n, picked in enumerate(picks))
    drawing = draw(needs)
    boxes, bounds = {node.name: node.box for node in drawing.nodes}, drawing.bounds
    assert boxes.keys() == dict(needs).keys()
    assert all(boxes[need].y + boxes[need].height < boxes[name].y for name, needed in needs for need in needed)
    assert all(abs(a.x - b.x) >= a.width or abs(a.y - b.y) >= a.height for a, b in combinations(boxes.values(), 2))
    assert all(bounds.x <= box.x <= bounds.x + bounds.width - box.width for box in boxes.values())
    for x, top, bottom in (line for edge in drawing.edges for line in verticals(edge.path)):
        assert not any(b.x < x < b.x + b.width and top < b.y + b.height and b.y < bottom for b in boxes.values())


def verticals(path):
    """The straight parts of an edge, as x, top and bottom."""
    for x, top, bottom in re.findall(r"([-\d.]+) ([-\d.]+)V([-\d.]+)", path):
        yield float(x), float(top), float(bottom)


def test_a_gate_stands_just_above_what_it_guards():
    nodes = draw((("gate", ()), ("a", ()), ("b", ("a",)), ("c", ("b", "gate")))).nodes
    tops = {node.name: node.box.y for node in nodes}
    assert tops["a"] < tops["gate"] == tops["b"]


def test_a_fan_of_200_fits_a_page_and_has_two_edges():
    middle = [f"s{n}" for n in range(200)]
    drawing = draw((("first", ()), *((name, ("first",)) for name in middle), ("last", ("first", *middle))))
    assert len(drawing.edges) == 2
    assert drawing.bounds.width < 1100
    assert drawing.bounds.height < 1300


@given(st.dictionaries(st.sampled_from("abcdefghijkl"), st.integers(0, 10**12)))
def test_a_bar_holds_every_token_and_fits_the_axis(used):
    drawn = chart.stack({date(2027, 1, 1): used}, sorted(used))
    [bar] = drawn.bars
    assert sum(piece.value for piece in bar.pieces) == bar.total == sum(used.values()) <= drawn.top
    assert all(piece.series < len(drawn.series) for piece in bar.pieces)


def test_a_real_diff_is_split_and_hides_nothing(ws):
    project = Project(ws, {"a b.txt": "one\n-- two\nthree\n", "old": "same\n" * 9, "gone": "x\n"})
    ws.write("a b.txt", "one\n++ 둘\rhidden\u202e\nthree\n")
    ws.write('한글 "q"\n.txt', "diff --git a/x b/x")
    ws.write("picture", b"\0\1")
    project.git("mv", "old", "new")
    project.git("rm", "gone")
    project.git("add", ".")
    files = {file.name: file for file in parse_diff(project.git("diff", "--cached"))}

    assert {name: (file.added, file.removed, file.notes) for name, file in files.items()} == {
        "a b.txt": (1, 1, []),
        "gone": (0, 1, ["deleted file"]),
        "new": (0, 0, ["rename from old"]),
        "picture": (0, 0, ["new file", "binary file"]),
        '한글 "q"⟨U+000A⟩.txt': (1, 0, ["new file"]),
    }
    assert [(line.old, line.new, line.text) for line in files["a b.txt"].lines[1:]] == [
        (1, 1, " one"),
        (2, None, "--- two"),
        (None, 2, "+++ 둘⟨U+000D⟩hidden⟨U+202E⟩"),
        (3, 3, " three"),
    ]


def test_a_long_diff_is_counted_in_full_and_marked_as_cut():
    files = parse_diff("".join(f"diff --git a/{n} b/{n}\n@@ -0,0 +1,3000 @@\n" + "+x\n" * 3000 for n in range(3)))
    assert [(file.added, file.cut) for file in files] == [(3000, False), (3000, True), (3000, True)]
    assert sum(len(file.lines) for file in files) == LINES_MAX
