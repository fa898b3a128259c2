"""Draw a pipeline's steps and gates, as text or for Mermaid."""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

from reconciler.cli.output import Span, columns, print_json, say
from reconciler.cli.session import open_workspace
from reconciler.config.compiled import GateRule, StepRule
from reconciler.config.guards.ids import id_problem
from reconciler.config.stages import stages
from reconciler.config.values import replace
from reconciler.engine.reconciler import Reconciler
from reconciler.pipelines.model.plan import teams_of
from reconciler.pipelines.model.run import Gate, Run, Step, drawn_after
from reconciler.tasks.model.task import Task


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", help="or a run, with the tasks that were planned in it, or a planner's task")
    parser.add_argument("--format", choices=("text", "mermaid"), default="text")


class _Graph(NamedTuple):
    id: str
    steps: Sequence[StepRule]
    gates: Sequence[GateRule] = ()


def _graph_of(reconciler: Reconciler, name: str) -> _Graph:
    world = reconciler.look()
    if not (id_problem(name) or any(file.id == name for file in world.spec.files)):
        if found := world.find(Run, name):
            steps = list(filter(None, (world.find(Step, found.part(step)) for step in found.steps)))
            gates = filter(None, (world.find(Gate, found.part(gate)) for gate in found.gates))
            after = drawn_after(steps)
            rules = [replace(step.rule, needs=after[step.rule.id]) for step in steps]
            return _Graph(name, rules, [gate.rule for gate in gates])
        if (task := world.find(Task, name)) and task.plan:
            return _Graph(name, task.plan.tasks)
    compiled = world.spec.pipeline(name).compiled()
    return _Graph(compiled.id, compiled.steps, compiled.gates)


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        compiled = _graph_of(reconciler, args.pipeline)
    if args.json:
        steps = {step.id: {"team": step.team, "depends_on": step.needs, "gates": step.gates} for step in compiled.steps}
        print_json({"id": compiled.id, "steps": steps})
    elif args.format == "mermaid":
        _draw_mermaid(compiled)
    else:
        _draw_text(compiled)


def _describe(gate: GateRule) -> str:
    return f"approval, {gate.approval.replace('_', ' ')}" if gate.approval else "check"


def _draw_text(compiled: _Graph) -> None:
    gates = {gate.id: gate for gate in compiled.gates}
    rows: list[list[Span]] = []
    for number, stage in enumerate(stages(compiled.steps), 1):
        for name in dict.fromkeys(name for step in stage for name in step.gates if name in gates):
            rows.append(["", (f"<{name}>", "yellow"), ("gate", "dim"), _describe(gates.pop(name))])
        for step in stage:
            after = ", ".join([*step.needs, *(f"<{name}>" for name in step.gates)])
            rows.append(
                [
                    (str(number) if step is stage[0] else "", "dim"),
                    (step.id, "bold"),
                    " or ".join(teams_of(step)),
                    after and f"after {after}",
                ]
            )
    say((compiled.id, "bold"))
    columns(rows, "  ")


def _draw_mermaid(compiled: _Graph) -> None:
    # Numbered nodes, since an id such as `end` means something to Mermaid.
    nodes = {part.id: f"n{number}" for number, part in enumerate((*compiled.gates, *compiled.steps))}
    say("flowchart LR")
    for gate in compiled.gates:
        say(f'    {nodes[gate.id]}{{{{"{gate.id}<br/>{_describe(gate)}"}}}}')
    for step in compiled.steps:
        say(f'    {nodes[step.id]}["{step.id}<br/>{step.team}"]')
    for step in compiled.steps:
        for name in (*step.needs, *step.gates):
            say(f"    {nodes[name]} {'-->' if name in step.needs else '-.->'} {nodes[step.id]}")
