"""What the agent of a step with `spawns` is told about writing tasks."""

from reconciler.store.context import Context
from reconciler.tasks.model.attempt import attempt_id
from reconciler.tasks.model.brief import Brief

_EXAMPLE = """\
```markdown
---
title: Sort the orders by date
depends_on: [add-order-dates]
allowed_resources: {paths: [%s]}
---
What to do, and how to tell that it is done.
```"""


def planning_section(context: Context, brief: Brief) -> str:
    if (limits := brief.plan_limits) is None:
        return ""
    ceiling = limits.ceiling
    scope, folder = ceiling.scope, "the folder that the environment variable RECONCILE_TASKS names"
    if brief.is_outside:
        folder = str(context.layout.planned_tasks(attempt_id(brief.task, brief.attempt)))
    left = "is fixed" if limits.tokens_left is None else f"has {limits.tokens_left:,} tokens left before your own"
    forbidden = f", and outside {_listed(scope.forbidden_paths)}" if scope.forbidden_paths else ""
    rules = [
        f"At most {ceiling.max_tasks} tasks. If there is nothing to do, write none and say why.",
        f"`allowed_resources.paths` must lie within {_listed(scope.paths) or 'nothing: tasks are read-only'}"
        f"{forbidden}. Left out, it is all of that.",
        "`depends_on` names other files of this plan, without `.md`. Tasks that do not depend on each other may run "
        "at once, so chain those that change the same lines.",
        f"`team` may name one of {_listed(limits.teams)}. Left out, the first that is free takes the task.",
        f"`token_budget` is optional. All tasks share one budget, which {left}.",
        "`priority` is optional, and a higher number starts first. `verify` may add commands that must pass.",
    ]
    if scope.commands is not None:
        rules.append(f"Tasks, and their `verify`, may run only these commands: {_listed(scope.commands) or 'none'}.")
    opening = (
        f"Other agents will do the work. Write one file NAME.md for each task into {folder}, with a short NAME of "
        "ASCII letters, digits and '-'. Every attempt has a new, empty folder, so write the whole plan. "
        "Each agent sees only its own file, the repository, and the reports of the tasks that it depends on."
    )
    example = _EXAMPLE % ", ".join(f'"{path}"' for path in scope.paths[:1])
    return "\n\n".join(["## How to plan", opening, example, "\n".join(f"- {rule}" for rule in rules)])


def _listed(items: tuple[str, ...]) -> str:
    return ", ".join(f"`{item}`" for item in items)
