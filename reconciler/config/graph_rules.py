"""Rules on how a pipeline's gates and steps refer to each other."""

import contextlib
from collections.abc import Collection, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from reconciler.config.document import Document
from reconciler.config.fields import did_you_mean
from reconciler.config.limits import GATED_STARTS_MAX
from reconciler.config.pipeline import Pipeline, Step

_CYCLES_MAX = 50
_CYCLE_CHARACTERS_MAX = 1800
_COMPARISONS_MAX = 50_000


def hint_for(name: str, choices: Collection[str], document: Document) -> str:
    """A hint compares with every choice, so a long file with many mistakes gets few."""
    return did_you_mean(name, choices) if len(document.findings) * len(choices) < _COMPARISONS_MAX else ""


class Ancestry:
    """Which steps depend on which, directly or not."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._needs = {step.id: step.depends_on for step in steps}
        self._positions = {name: position for position, name in enumerate(self._needs)}

    def depends(self, step: Step, upstream: str) -> bool:
        if upstream in step.depends_on:
            return True
        # In a graph with a cycle, the cycle is what gets reported.
        return upstream in self._positions and bool(self._ancestors.get(step.id, -1) >> self._positions[upstream] & 1)

    @cached_property
    def _ancestors(self) -> dict[str, int]:
        """A bit for each step, so that a long chain costs no walk for each of its steps."""
        masks: dict[str, int] = {}
        with contextlib.suppress(CycleError):
            for name in TopologicalSorter(self._needs).static_order():
                masks[name] = 0
                for need in filter(self._positions.__contains__, self._needs.get(name, ())):
                    masks[name] |= masks[need] | 1 << self._positions[need]
        return masks


def check_graph(pipeline: Pipeline, document: Document) -> None:
    steps, gates = pipeline.steps or [], pipeline.gates or []
    seen: set[str] = set()
    for section, members in (("gates", gates), ("steps", steps)):
        for index, member in enumerate(members):
            if member.id and member.id in seen:
                message = f"the id '{member.id}' is used twice; gates and steps each need their own"
                document.report((section, index, "id"), "duplicate_id", message)
            seen.add(member.id)

    positions = {step.id: index for index, step in enumerate(steps) if step.id}
    references = [(("steps", index, "depends_on"), step.depends_on) for index, step in enumerate(steps)]
    references += [(("gates", index, "before"), gate.before) for index, gate in enumerate(gates)]
    for location, names in references:
        for index, name in enumerate(names):
            if name not in positions:
                hint = hint_for(name, positions, document)
                if name in seen:
                    hint = "; it is a gate, so list this step under the gate's `before`"
                message = f"{location[2]} names '{name}', which is not a step{hint}"
                document.report((*location, index), location[2], message)

    if sum(not gate.before for gate in gates) * sum(not step.depends_on for step in steps) > GATED_STARTS_MAX:
        message = f"whole-run gates times first steps is past the limit of {GATED_STARTS_MAX:,}; give gates a `before`"
        document.report(("gates",), "limit", message)

    edges = [(step.id, need) for step in steps if step.id for need in step.depends_on if need in positions]
    for cycle in cycles_in(edges, positions):
        document.report(("steps", positions[cycle[0]], "depends_on"), "cycle", cycle_message(cycle))


def cycle_message(cycle: list[str]) -> str:
    path = " -> ".join([*cycle, cycle[0]])
    if len(path) > _CYCLE_CHARACTERS_MAX:
        path = " -> ".join([*cycle[:4], f"({len(cycle) - 8:,} more)", *cycle[-4:], cycle[0]])
    return f"dependency cycle: {path}; remove one of these dependencies"


def cycles_in(edges: list[tuple[str, str]], positions: dict[str, int]) -> list[list[str]]:
    """Each step that needs itself, and one cycle from every tangle of steps."""
    # Steps that only look back cannot form a cycle, and networkx is slow to import.
    if all(positions[need] < positions[step] for step, need in edges):
        return []
    import networkx

    graph: networkx.DiGraph[str] = networkx.DiGraph()
    graph.add_edges_from(edge for edge in edges if edge[0] != edge[1])
    cycles = [[step] for step, need in edges if step == need]
    tangles = (tangle for tangle in networkx.strongly_connected_components(graph) if len(tangle) > 1)
    for tangle in islice(tangles, _CYCLES_MAX):
        first = min(tangle, key=positions.__getitem__)
        second = next(need for need in graph.successors(first) if need in tangle)
        way_back: list[str] = networkx.bidirectional_shortest_path(graph, second, first)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
        cycles.append([first, *way_back[:-1]])
    return cycles
