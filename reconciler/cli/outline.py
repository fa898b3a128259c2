"""Prints tasks that are not under way yet, in the order in which they would start."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from reconciler.cli.output import Span, columns, say
from reconciler.config.compiled import TaskFile
from reconciler.config.guards.text import count
from reconciler.config.repositories import label_of
from reconciler.config.stages import start_order
from reconciler.core.world import World
from reconciler.tasks.model.task import Task


def outline(
    world: World, tasks: Sequence[TaskFile], made: Mapping[str, Task], after: Sequence[str]
) -> list[dict[str, Any]]:
    """`made` has the records that the dispatch would make, which know what the repository's settings add to a file."""
    return [
        {
            "id": task.id,
            "title": task.spec.title,
            "repository": label_of(world.settings, task.spec.repository) if task.spec.scope else None,
            "teams": task.spec.pool or (task.team,),
            "priority": task.spec.priority,
            "depends_on": tuple(dict.fromkeys([*after, *task.depends_on])),
            "allowed_resources": task.spec.scope,
            "token_budget": task.token_budget or world.settings.limits.task_tokens,
        }
        | _checks_of(made.get(task.id))
        for task in start_order(tasks)
    ]


def _checks_of(task: Task | None) -> dict[str, Any]:
    if task is None or task.terms is None:
        return {"verify": (), "prove": False, "review": None, "examiner": None}
    return {
        "verify": task.verify_commands,
        "prove": task.must_prove(None),
        "review": task.review,
        "examiner": task.examiner,
    }


def _checks_in_words(row: dict[str, Any]) -> str:
    exam = row["examiner"] and f"examiner {row['examiner'].team}"
    review = row["review"] and f"review by {row['review'].team}"
    return ", ".join(filter(None, (row["verify"] and "verify", row["prove"] and "prove", exam, review))) or "none"


def show_outline(rows: Sequence[dict[str, Any]]) -> None:
    """The rows of a plan are numbered by their stage, and their checks are not known until they are tasks."""
    has_checks = any("prove" in row for row in rows)

    def cells(number: int, row: dict[str, Any]) -> list[Span]:
        scope = row["allowed_resources"]
        paths = (", ".join(scope.paths) or "read-only") if scope else "no scope"
        paths += f" but not {', '.join(scope.forbidden_paths)}" if scope and scope.forbidden_paths else ""
        paths = f"{row['repository']}: {paths}" if row.get("repository") else paths
        after = f" (after {', '.join(row['depends_on'])})" if row["depends_on"] else ""
        terms = [" or ".join(row["teams"]), str(row["priority"] or ""), paths, scope.merge_policy if scope else ""]
        return [
            (str(row.get("stage", number)), "dim"),
            (row["id"], "bold"),
            *terms,
            f"{row['token_budget']:,}",
            _checks_in_words(row) if has_checks else "",
            row["title"] + after,
        ]

    heads: list[Span] = [
        (head, "dim")
        for head in ("", "task", "team", "priority", "scope", "policy", "tokens", "checks" * has_checks, "title")
    ]
    columns([heads, *(cells(number, row) for number, row in enumerate(rows, 1))] if rows else [])


def show_skipped(reasons: Sequence[str]) -> None:
    for reason, number in Counter(reasons).items():
        say((f"Skipped {count(number, 'file')}{':' if number == 1 else ', each because'} {reason}", "dim"))


def show_planned(plan: Sequence[dict[str, Any]]) -> None:
    """The graph first, and then all that each agent would be told."""
    show_outline([task | {"id": task["name"]} for task in plan])
    for task in plan:
        say("\n", (task["id"], "bold"))
        for command in task["verify"] or ():
            say(("  verify: ", "dim"), shlex.join(command))
        say(textwrap.indent(task["text"], "  | ", lambda _: True))
    if plan:
        say()
