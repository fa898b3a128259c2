"""Turns a valid pipeline into the compiled form that runs are made from."""

from reconciler.config.compiled import CompiledPipeline, GateRule, MergePolicy, StepRule, digest
from reconciler.config.guards.text import one_line
from reconciler.config.pipeline import Gate, Pipeline, Step
from reconciler.config.placeholders import names_in
from reconciler.config.repositories import about, repository_named
from reconciler.config.settings import Settings
from reconciler.config.spawns import compile_spawns
from reconciler.config.step_rules import texts_of
from reconciler.config.values import replace
from reconciler.config.work_keys import compile_work_keys


def compile_pipeline(
    pipeline: Pipeline, pipeline_id: str, source: str, prompts: list[str | None], settings: Settings | None
) -> CompiledPipeline:
    digests = {prompt: digest(prompt) for prompt in dict.fromkeys(prompts) if prompt is not None}
    share = pipeline.token_budget // max(1, sum(prompt is not None for prompt in prompts))
    # Every step descends from one that has no dependencies, so a gate on those guards the whole run.
    roots = [step.id for step in pipeline.steps if not step.depends_on]
    gates_of: dict[str, list[str]] = {}
    for gate in pipeline.gates:
        for step_id in dict.fromkeys(gate.before or roots):
            gates_of.setdefault(step_id, []).append(gate.id)

    def place(written: str) -> tuple[str, MergePolicy]:
        """A repository's name, and its default policy."""
        if settings is None:
            return written, "tiered"
        name = repository_named(settings, written) or ""
        return name, about(settings, name).repository.merge_policy

    def compile_step(step: Step, prompt: str | None) -> StepRule:
        estimate = share if step.token_estimate is None else step.token_estimate
        repository, default_policy = place(step.repository)
        work = replace(
            compile_work_keys(step, default_policy, is_command=prompt is None),
            repository=repository,
            title=title_of(step.description or prompt or ""),
            command=tuple(step.run or ()),
            prompt_digest=None if prompt is None else digests[prompt],
            placeholders=tuple({name: None for text in texts_of(step, prompt) for name in names_in(text)}),
            context=tuple(step.inject_context.source) if step.inject_context else (),
            waivers=step.waive,
            token_estimate=0 if prompt is None else estimate,
        )
        if step.spawns:
            ceiling = compile_spawns(step.spawns, step.target_team, *place(step.spawns.repository or step.repository))
            work = replace(work, spawns=ceiling, allow_empty=True)
        needs, gates = tuple(dict.fromkeys(step.depends_on)), tuple(gates_of.get(step.id, ()))
        return StepRule(id=step.id, team=step.target_team, spec=work, needs=needs, gates=gates)

    return CompiledPipeline(
        id=pipeline_id,
        version=digest(source + "".join(digests.values())),
        token_budget=pipeline.token_budget,
        blast_radius=pipeline.blast_radius,
        allowed_teams=tuple(pipeline.allowed_teams),
        params=pipeline.params,
        gates=tuple(map(_compile_gate, pipeline.gates)),
        steps=tuple(map(compile_step, pipeline.steps, prompts)),
        texts={key: prompt for prompt, key in digests.items()},
        description=one_line(pipeline.description, 1000),
    )


def title_of(prompt: str) -> str:
    return one_line(prompt[:4000].strip().partition("\n")[0].lstrip("# "), 100)


def _compile_gate(gate: Gate) -> GateRule:
    return GateRule(
        id=gate.id,
        check=tuple(gate.check or ()),
        approval=gate.approval,
        wait=gate.on_fail == "wait",
        timeout_s=gate.timeout_minutes * 60,
        recheck_s=gate.recheck_seconds or 0,
        description=gate.description.strip(),
    )
