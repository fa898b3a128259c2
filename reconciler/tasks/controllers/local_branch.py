"""Holds work that runs on the workspace's own files, while those lack a change that it comes after.

With `remote`, a change lands on the remote, and the local branch follows only where that is harmless. Work with a scope
gets a clone of the remote's tip, and never waits here. Anything else would run on the old files.
"""

from collections.abc import Iterator

from reconciler.config.terms import Target, Terms
from reconciler.core.world import World
from reconciler.pipelines.model.run import Gate, Run, Step
from reconciler.tasks.model.effects import LocalBranchLacks
from reconciler.tasks.model.task import Task

_LOOK_EVERY_S = 5


def step_waits_for_branch(world: World, run: Run, step: Step) -> str | None:
    if not (run.terms and run.terms.target.remote):
        return None
    has_checks = any(world.records.need(Gate, run.part(name)).rule.check for name in step.rule.gates)
    if step.rule.spec.scope and not has_checks:
        return None
    target = run.terms.target
    landings = landings_before(world, run, step, run.terms)
    return next(filter(None, (_lag(world, target, each.rule.id, each.outputs["commit"]) for each in landings)), None)


def landings_before(world: World, run: Run, step: Step, terms: Terms) -> Iterator[Step]:
    """The steps that have landed a change on the target of these terms, and that this one builds on.

    It gives the nearest on each path, since a landing holds those that came before it.
    """
    ahead, seen = list(step.rule.needs), set[str]()
    while ahead:
        if (name := ahead.pop()) not in seen:
            seen.add(name)
            upstream = world.records.need(Step, run.part(name))
            place = upstream.rule.spec.repository, upstream.outputs.get("branch")
            if place == (terms.target.name, terms.target.branch) and "commit" in upstream.outputs:
                yield upstream
            else:
                ahead += upstream.rule.needs
            ahead += upstream.children


def task_waits_for_branch(world: World, task: Task, upstream: Task) -> str | None:
    """Why a task must wait for the local branch to hold the work that it was dispatched to come after, if it must."""
    target, landed = upstream.terms and upstream.terms.target, upstream.change and upstream.change.delivered
    if (
        task.spec.scope
        or upstream.spec.repository
        or not (target and target.remote and landed and landed.branch == target.branch)
    ):
        return None
    return _lag(world, target, upstream.id, landed.commit)


def _lag(world: World, target: Target, name: str, commit: str) -> str | None:
    if not world.query(LocalBranchLacks(key=commit, target=target)):
        return None
    world.wake(world.now + _LOOK_EVERY_S)
    return (
        f"waits for the local branch {target.branch}, which could not follow {target.remote} and lacks the change of "
        f"{name} ({commit[:12]}). Run `git pull --rebase {target.remote} {target.branch}` on it"
    )
