"""Groups steps for drawing."""

from collections.abc import Sequence

from reconciler.spec.compiled import StepRule


def stages(steps: Sequence[StepRule]) -> list[list[StepRule]]:
    """Each step is in the first stage that comes after all its dependencies."""
    import networkx

    graph: networkx.DiGraph[int] = networkx.DiGraph()
    positions = {step.id: position for position, step in enumerate(steps)}
    graph.add_nodes_from(positions.values())
    graph.add_edges_from((positions[need], positions[step.id]) for step in steps for need in step.needs)
    return [[steps[position] for position in sorted(stage)] for stage in networkx.topological_generations(graph)]
