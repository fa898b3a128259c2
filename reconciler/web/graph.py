"""Lays out a run's graph: stages from top to bottom, wrapped to the width of a page.

Edges that other edges imply are left out. Many parts with the same neighbours share a frame and its edges, so that a
fan of 200 steps has two edges and not 400.
"""

import textwrap
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import ceil
from statistics import fmean

import networkx

Needs = tuple[tuple[str, tuple[str, ...]], ...]
"""Each gate and step, with those that it comes after."""

PARTS_MAX = 1000

_WIDTH = 1056
_ROOMY_PARTS_MAX = 24
_FRAMED_MIN = 6
_GAP = 14
_PADDING = 8
_LINE_LETTERS = 36
"""A node with a line this long still fits a phone."""
_LETTER_WIDTH = 7.3
_LINE_HEIGHT = 15


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


@dataclass(frozen=True)
class Node:
    name: str
    box: Box
    block: int
    """The number that its edges know it by."""

    @property
    def lines(self) -> list[str]:
        return _lines(self.name)


def _lines(name: str) -> list[str]:
    """Names often differ only in the middle, so none is cut."""
    return textwrap.wrap(name, _LINE_LETTERS)


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    path: str


@dataclass(frozen=True)
class Drawing:
    bounds: Box
    roomy: bool
    """Whether a node has room for a second line."""
    nodes: list[Node]
    frames: list[Box]
    edges: list[Edge]
    line_height: int = _LINE_HEIGHT


@dataclass(frozen=True)
class _Grid:
    """The size of a node, and the space between stages."""

    width: int
    height: int
    leap: int

    def shape(self, members: int) -> tuple[int, int]:
        rows = ceil(members / ((_WIDTH - 2 * _PADDING + _GAP) // (self.width + _GAP)))
        return ceil(members / rows), rows

    def size(self, members: int) -> tuple[int, int]:
        columns, rows = self.shape(members)
        around = 2 * _PADDING * (members > 1) - _GAP
        return columns * (self.width + _GAP) + around, rows * (self.height + _GAP) + around

    def cell(self, block: Box, members: int, index: int) -> Box:
        row, column = divmod(index, self.shape(members)[0])
        inset = _PADDING * (members > 1)
        x, y = block.x + inset + column * (self.width + _GAP), block.y + inset + row * (self.height + _GAP)
        return Box(x, y, self.width, self.height)


@dataclass(frozen=True)
class _Row:
    top: float
    bottom: float
    boxes: dict[int, Box]

    def lane(self, x: float, towards: float) -> float:
        """Where an edge that arrives at x can pass."""
        sides = [(box.x - _GAP / 2, box.x + box.width + _GAP / 2) for box in self.boxes.values()]
        in_the_way = next(((left, right) for left, right in sides if left < x < right), (x,))
        return min(in_the_way, key=lambda side: abs(side - x) + abs(side - towards))


@lru_cache(maxsize=16)
def draw(needs: Needs) -> Drawing:
    roomy = len(needs) <= _ROOMY_PARTS_MAX
    names = [_lines(name) for name, _ in needs]
    text_width = ceil(_LETTER_WIDTH * max(len(line) for lines in names for line in lines))
    taller = _LINE_HEIGHT * (max(map(len, names)) - 1)
    if roomy:
        grid = _Grid(max(200, text_width + 48), 50 + taller, 36)
    else:
        grid = _Grid(max(134, text_width + 34), 24 + taller, 30)
    blocks, graph = _blocks(needs)
    rows = _place(blocks, graph, grid)
    boxes = {number: box for row in rows for number, box in row.boxes.items()}
    row_of = {number: index for index, row in enumerate(rows) for number in row.boxes}
    nodes = [
        Node(name, grid.cell(box, len(blocks[number]), index), number)
        for number, box in boxes.items()
        for index, name in enumerate(blocks[number])
    ]
    edges = [Edge(one, other, _route(one, other, rows[row_of[one] : row_of[other] + 1])) for one, other in graph.edges]
    half_width = max(box.x + box.width for box in boxes.values()) + _GAP
    bounds = Box(-half_width, -_GAP, 2 * half_width, rows[-1].bottom + 2 * _GAP)
    return Drawing(bounds, roomy, nodes, [box for number, box in boxes.items() if len(blocks[number]) > 1], edges)


def _blocks(needs: Needs) -> "tuple[list[list[str]], networkx.DiGraph[int]]":
    """The parts that are drawn together, and the graph between those blocks."""
    before = dict(needs)
    after: dict[str, set[str]] = defaultdict(set)
    for name, needed in needs:
        for need in needed:
            after[need].add(name)
    alike: dict[object, list[str]] = defaultdict(list)
    for name in before:
        alike[frozenset(before[name]), frozenset(after[name])].append(name)
    blocks = [
        block for names in alike.values() for block in ([names] if len(names) >= _FRAMED_MIN else [[n] for n in names])
    ]
    numbers = {name: number for number, block in enumerate(blocks) for name in block}
    graph: networkx.DiGraph[int] = networkx.DiGraph()
    graph.add_nodes_from(range(len(blocks)))
    graph.add_edges_from((numbers[need], numbers[block[0]]) for block in blocks for need in before[block[0]])
    return blocks, networkx.transitive_reduction(graph)


def _stages(graph: "networkx.DiGraph[int]") -> list[list[int]]:
    """What needs nothing, such as a gate, goes just above the first thing that needs it."""
    first, *later = (list(stage) for stage in networkx.topological_generations(graph))
    depths = {number: depth for depth, stage in enumerate(later) for number in stage}
    stages: list[list[int]] = [[], *later]
    for number in first:
        stages[min((depths[after] for after in graph.succ[number]), default=0)].append(number)
    return stages


def _place(blocks: list[list[str]], graph: "networkx.DiGraph[int]", grid: _Grid) -> list[_Row]:
    """Rows are centred on x = 0. Each block goes near the middle of those that it comes after."""
    sizes = [grid.size(len(block)) for block in blocks]
    middles: dict[int, float] = {}
    rows: list[_Row] = []
    for stage in _stages(graph):
        stage.sort(key=lambda number: (fmean([middles[need] for need in graph.pred[number]] or [_WIDTH]), number))
        lines: list[list[int]] = [[]]
        for number in stage:
            if lines[-1] and sum(sizes[n][0] + _GAP for n in lines[-1]) + sizes[number][0] > _WIDTH:
                lines.append([])
            lines[-1].append(number)
        for line in lines:
            x = -(sum(sizes[number][0] + _GAP for number in line) - _GAP) / 2
            top = rows[-1].bottom + grid.leap if rows else 0
            boxes: dict[int, Box] = {}
            for number in line:
                boxes[number] = Box(x, top, *sizes[number])
                middles[number] = boxes[number].middle
                x += sizes[number][0] + _GAP
            rows.append(_Row(top, top + max(box.height for box in boxes.values()), boxes))
    return rows


def _route(source: int, target: int, rows: list[_Row]) -> str:
    """From the first row to the last, passing between the blocks of the others, and never behind one."""
    start, end = rows[0].boxes[source], rows[-1].boxes[target]
    x = start.middle
    path = f"M{x:g} {start.y + start.height:g}"
    for above, row in pairwise(rows):
        lane = end.middle if row is rows[-1] else row.lane(x, towards=end.middle)
        if lane != x:
            half = (above.bottom + row.top) / 2
            path += f"V{above.bottom:g}C{x:g} {half:g} {lane:g} {half:g} {lane:g} {row.top:g}"
            x = lane
    return f"{path}V{end.y:g}"
