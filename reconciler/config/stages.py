"""Orders steps and tasks for showing them."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from heapq import heappop, heappush

from reconciler.config.compiled import StepRule, TaskFile


def stages(steps: Sequence[StepRule]) -> list[list[StepRule]]:
    """Each step is in the first stage that comes after all its dependencies."""
    import networkx

    graph: networkx.DiGraph[int] = networkx.DiGraph()
    positions = {step.id: position for position, step in enumerate(steps)}
    graph.add_nodes_from(positions.values())
    graph.add_edges_from((positions[need], positions[step.id]) for step in steps for need in step.needs)
    return [[steps[position] for position in sorted(stage)] for stage in networkx.topological_generations(graph)]


def start_order(tasks: Sequence[TaskFile]) -> list[TaskFile]:
    """The order in which one slot would take them."""
    positions = {task.id: position for position, task in enumerate(tasks)}
    graph = TopologicalSorter({task.id: [need for need in task.depends_on if need in positions] for task in tasks})
    graph.prepare()
    ready: list[tuple[int, int]] = []
    ordered: list[TaskFile] = []
    while graph.is_active():
        for name in graph.get_ready():
            heappush(ready, (-tasks[positions[name]].spec.priority, positions[name]))
        ordered.append(tasks[heappop(ready)[1]])
        graph.done(ordered[-1].id)
    return ordered
