"""Random settings, pipelines and commands."""

from functools import cache

import msgspec

from reconciler.config.catalog import PipelineFile, Spec
from reconciler.config.compiled import (
    Ceiling,
    CompiledPipeline,
    Examiner,
    GateRule,
    Review,
    Scope,
    StepRule,
    TaskFile,
    TaskSpec,
    digest,
)
from reconciler.config.settings_file import SettingsFile, freeze_settings
from reconciler.config.values import replace
from reconciler.people.controllers.decisions import Cancel, Decide, Pause
from reconciler.tasks.controllers.dispatch import Dispatch, StartRun
from reconciler.tasks.controllers.retry import Retry

TEAMS = ("a", "b")
PROMPT = "Work."


@cache
def _settings(slots, pipelines, daily_tokens, attempts, probed, parallel, batch):
    written = {
        "teams": {
            "a": {"command": ["agent"], "sandbox": "auto", "slots": slots, "fallback": "b", "stronger": "b"},
            "b": {"command": ["agent"], "sandbox": "auto"},
        },
        "limits": {
            "daily_tokens": daily_tokens,
            "concurrent_pipelines": pipelines,
            "pipeline_starts_per_day": 3,
            "attempts_per_step": attempts,
            "task_tokens": 400,
        },
        "repositories": {"app": {"path": "../app", "branch": "trunk", "pr_command": ["open-pr"], "stack": 1}},
        "repository": {"stack": 2, "pr_command": ["open-pr"], "queue": {"parallel": parallel, "batch": batch}}
        | ({"health_probe": ["probe"]} if probed else {}),
    }
    return freeze_settings(SettingsFile.model_validate(written))


def _work(chance, kinds=("command", "prompt", "change", "change")):
    kind = chance.choice(kinds)
    if kind == "command":
        return TaskSpec(timeout_s=3600, command=("run",))
    scope = Scope(
        paths=("src/**",),
        merge_policy=chance.choice(("auto", "auto", "tiered", "manual", "pr", "none")),
        ttl_hours=chance.choice((None, None, None, 0.5)),
    )
    change = {
        "scope": scope,
        "verify": chance.choice((None, (), (("test",),))),
        "review": chance.choice((None, None, Review(team=chance.choice(TEAMS), rounds=2))),
        "examiner": chance.choice((None, Examiner(team=chance.choice(TEAMS)))),
    }
    estimate = chance.choice((50, 300))
    return TaskSpec(
        timeout_s=3600, prompt_digest=digest(PROMPT), token_estimate=estimate, **change if kind == "change" else {}
    )


def _pipeline(chance):
    gates = (GateRule(id="check", check=("check",), wait=chance.random() < 0.5), GateRule(id="ok", approval="each_run"))
    steps = []
    for number in range(chance.randint(1, 5)):
        needs = tuple(step.id for step in steps if chance.random() < 0.4)
        guards = tuple(gate.id for gate in gates if chance.random() < 0.25)
        team, work = chance.choice(TEAMS), _work(chance)
        if work.prompt_digest and chance.random() < 0.3:
            most = Scope(paths=("src/**",), merge_policy="auto")
            work = replace(work, spawns=Ceiling(teams=TEAMS, max_tasks=3, scope=most, approval=chance.random() < 0.7))
        steps.append(StepRule(id=f"s{number}", team=team, spec=work, needs=needs, gates=guards))
    compiled = CompiledPipeline(
        id="p",
        version="1",
        token_budget=chance.choice((500, 5000)),
        blast_radius=chance.choice(("step", "team", "pipeline")),
        allowed_teams=TEAMS,
        params={},
        gates=gates,
        steps=tuple(steps),
        texts={},
    )
    frozen = msgspec.Raw(msgspec.json.encode(compiled))
    return PipelineFile(file="p.yaml", id="p", version="1", findings=(), frozen=frozen)


def random_plan(chance):
    tasks = []
    for number in range(chance.randint(0, 3)):
        work = replace(_work(chance, ("prompt", "change")), pool=chance.choice(((), TEAMS)), priority=number % 2)
        needs = tuple(task.id for task in tasks if chance.random() < 0.5)
        tasks.append(TaskFile(id=f"c{number}", spec=work, text=PROMPT, token_budget=50, team="a", depends_on=needs))
    return tuple(tasks)


def random_spec(chance):
    choices = ((1, 3), (1, 2), (700, 100_000), (1, 2, 3), (False, True), (1, 3), (1, 3))
    return Spec(_settings(*map(chance.choice, choices)), [_pipeline(chance)])


def edited_spec(chance, spec):
    """What `git switch` or an editor does to reconciler.yaml under running work."""
    branch, verify = chance.choice(("main", "release")), chance.choice(((), (("test",),)))
    repository = replace(spec.settings.repository, branch=branch, verify=verify)
    return Spec(replace(spec.settings, repository=repository), spec.files)


def random_command(chance, known):
    """Many of these make no sense, and must be refused."""
    subject, draw = chance.choice(known or ["nothing"]), chance.random()
    if draw < 0.1 or not known:
        return StartRun("p")
    if draw < 0.25:
        assignment = TaskFile(id=f"t{chance.randrange(3)}", spec=_work(chance, ("prompt", "change")), text=PROMPT)
        if assignment.spec.scope and chance.random() < 0.25:
            assignment = replace(assignment, spec=replace(assignment.spec, repository="app"))
        after = (subject,) if chance.random() < 0.3 else ()
        return Dispatch((assignment,), chance.choice(TEAMS), queue=True, after=after)
    if draw < 0.5:
        return Cancel(subject)
    if draw < 0.85:
        return Retry(subject, budget=chance.choice((None, None, 600)))
    if draw < 0.92:
        return Decide(subject, approved=False)
    return Pause(paused=chance.random() < 0.4)
