"""Rules on how a pipeline's gates and steps refer to each other."""

from itertools import islice

from reconciler.spec.document import Document
from reconciler.spec.fields import did_you_mean
from reconciler.spec.pipeline import Pipeline

_HINTS_MAX = 50  # A hint compares with every step, so a file with thousands of mistakes gets few.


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
                hint = did_you_mean(name, positions) if len(document.findings) < _HINTS_MAX else ""
                if name in seen:
                    hint = "; it is a gate, so list this step under the gate's `before`"
                message = f"{location[2]} names '{name}', which is not a step{hint}"
                document.report((*location, index), location[2], message)

    edges = [(step.id, need) for step in steps if step.id for need in step.depends_on if need in positions]
    # Steps that only look back cannot form a cycle, and networkx is slow to import.
    if any(positions[need] >= positions[step] for step, need in edges):
        for cycle in _cycles(edges, positions):
            path = " -> ".join([*cycle, cycle[0]])
            message = f"dependency cycle: {path}; remove one of these dependencies"
            document.report(("steps", positions[cycle[0]], "depends_on"), "cycle", message)


def _cycles(edges: list[tuple[str, str]], positions: dict[str, int]) -> list[list[str]]:
    """Each step that needs itself, and one cycle from every tangle of steps."""
    import networkx

    graph: networkx.DiGraph[str] = networkx.DiGraph()
    graph.add_edges_from(edge for edge in edges if edge[0] != edge[1])
    cycles = [[step] for step, need in edges if step == need]
    tangles = (tangle for tangle in networkx.strongly_connected_components(graph) if len(tangle) > 1)
    for tangle in islice(tangles, _HINTS_MAX):
        first = min(tangle, key=positions.__getitem__)
        second = next(need for need in graph.successors(first) if need in tangle)
        way_back: list[str] = networkx.bidirectional_shortest_path(graph, second, first)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
        cycles.append([first, *way_back[:-1]])
    return cycles
