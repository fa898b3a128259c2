"""Draw a pipeline's steps and gates, as text or for Mermaid."""

import argparse

from reconciler.cli.output import Span, columns, print_json, say
from reconciler.cli.session import open_workspace
from reconciler.spec.compiled import CompiledPipeline, GateRule
from reconciler.spec.stages import stages


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline")
    parser.add_argument("--format", choices=("text", "mermaid"), default="text")
    parser.add_argument("--mermaid", dest="format", action="store_const", const="mermaid", help="--format mermaid")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        compiled = reconciler.spec.pipeline(args.pipeline).compiled()
    if args.json:
        steps = {step.id: {"team": step.team, "depends_on": step.needs, "gates": step.gates} for step in compiled.steps}
        print_json({"id": compiled.id, "steps": steps})
    elif args.format == "mermaid":
        _draw_mermaid(compiled)
    else:
        _draw_text(compiled)


def _describe(gate: GateRule) -> str:
    return f"approval, {gate.approval.replace('_', ' ')}" if gate.approval else "check"


def _draw_text(compiled: CompiledPipeline) -> None:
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
                    step.team,
                    after and f"after {after}",
                ]
            )
    say((compiled.id, "bold"))
    columns(rows, "  ")


def _draw_mermaid(compiled: CompiledPipeline) -> None:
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
