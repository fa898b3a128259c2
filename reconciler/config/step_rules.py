"""Rules on a pipeline's single gates, steps and triggers."""

from collections.abc import Iterable

from reconciler.config.document import Document, Location
from reconciler.config.graph_rules import Ancestry, hint_for
from reconciler.config.parsing import Model
from reconciler.config.pipeline import Pipeline, Step
from reconciler.config.placeholders import names_in, step_and_field
from reconciler.config.settings import Settings
from reconciler.config.spawns import Spawns
from reconciler.config.team_rules import SCOPE_EXAMPLE, check_work_keys, settings_for, team_problems, unknown_team
from reconciler.config.triggers import check_trigger


def check_members(pipeline: Pipeline, prompts: list[str | None], settings: Settings | None, document: Document) -> None:
    ancestry = Ancestry(pipeline.steps or [])
    for index, team in enumerate(pipeline.allowed_teams or []):
        if settings and team not in settings.teams:
            document.report(("allowed_teams", index), "allowed_teams", unknown_team(team, settings.teams), "warning")
    for index, trigger in enumerate(pipeline.triggers):
        _exactly_one(trigger, ("schedule", "event"), document, ("triggers", index))
        check_trigger(trigger, document, ("triggers", index))
    for index, gate in enumerate(pipeline.gates or []):
        _exactly_one(gate, ("check", "approval"), document, ("gates", index))
        _check_placeholders(gate.check or [], None, pipeline, ancestry, document, ("gates", index, "check"))
    for index, (step, prompt) in enumerate(zip(pipeline.steps or [], prompts, strict=True)):
        at = ("steps", index)
        _check_step(step, pipeline, settings, document, at)
        _check_placeholders(texts_of(step, prompt), step, pipeline, ancestry, document, at)


def texts_of(step: Step, prompt: str | None) -> list[str]:
    """Everything in a step that may hold a placeholder."""
    return [prompt or "", *(step.run or []), *(word for command in step.verify or [] for word in command)]


def _exactly_one(model: Model, keys: tuple[str, ...], document: Document, at: Location) -> None:
    given = [key for key in keys if key in model.model_fields_set]
    if len(given) != 1:
        found = f"it has {' and '.join(given)}" if given else "it has none"
        document.report(at, str(at[0]), f"a {str(at[0])[:-1]} needs exactly one of {', '.join(keys)}; {found}")


def _check_step(step: Step, pipeline: Pipeline, settings: Settings | None, document: Document, at: Location) -> None:
    _exactly_one(step, ("run", "task_desc", "task_file"), document, at)
    given = step.model_fields_set
    if "run" in given and step.inject_context:
        document.report((*at, "inject_context"), "inject_context", "a `run` step has no prompt to add to", "warning")
    prompted = "run" not in given and bool({"task_desc", "task_file"} & given)
    if step.task_desc is not None and (not step.task_desc or step.task_desc.isspace()):
        document.report((*at, "task_desc"), "task_desc", "task_desc is empty")
    if prompted and "allowed_resources" not in given and not step.allow_no_scope:
        message = f"a prompt step needs a scope: add `{SCOPE_EXAMPLE}`, or `allow_no_scope: true`"
        document.report(at, "allowed_resources", message)
    if "run" in given and step.examiner:
        document.report((*at, "examiner"), "examiner", "an examiner needs a task's text, and a `run` step has none")
    seconds = (("review", step.review and step.review.team), ("examiner", step.examiner and step.examiner.team))
    for key, team in (("target_team", step.target_team), *seconds):
        if team and pipeline.allowed_teams and team not in pipeline.allowed_teams:
            message = f"team '{team}' is not in allowed_teams ({', '.join(pipeline.allowed_teams)})"
            document.report((*at, key), key, message)
    if settings and step.target_team:
        for problem in team_problems(step.target_team, settings, prompt=prompted):
            document.report((*at, "target_team"), "target_team", problem)
    if step.repository and not (step.allowed_resources or step.spawns):
        message = f"a step with no scope works in the workspace, so `repository` needs `{SCOPE_EXAMPLE}`"
        document.report((*at, "repository"), "repository", message)
    own = settings_for(step.repository, settings, document, at) if settings and step.allowed_resources else settings
    check_work_keys(step, step.target_team, own, document, at)
    if own and step.allowed_resources and not step.spawns:
        _check_inherited_teams(step, own, pipeline, document, at, has_text=prompted)
    if step.spawns:
        _check_spawns(step, step.spawns, pipeline, settings, document, (*at, "spawns"))


def _check_inherited_teams(
    step: Step, settings: Settings, pipeline: Pipeline, document: Document, at: Location, *, has_text: bool
) -> None:
    """The repository's reviewer and examiner get the task's text and files, so the pipeline must allow them too."""
    repository = settings.repository
    for key, second in (("review", repository.review), ("examiner", repository.examiner if has_text else None)):
        is_unlisted = second and pipeline.allowed_teams and second.team not in pipeline.allowed_teams
        if second and is_unlisted and key not in step.model_fields_set:
            way_on = f"list it, or give the step `{key}: false`"
            document.report(
                at, key, f"repository.{key} names team '{second.team}', which is not in allowed_teams; {way_on}"
            )


def _check_spawns(
    step: Step, spawns: Spawns, pipeline: Pipeline, settings: Settings | None, document: Document, at: Location
) -> None:
    theirs = settings and settings_for(spawns.repository or step.repository, settings, document, at)
    for team in spawns.teams or filter(None, [step.target_team]):
        if pipeline.allowed_teams and team not in pipeline.allowed_teams:
            message = f"team '{team}' is not in allowed_teams ({', '.join(pipeline.allowed_teams)})"
            document.report((*at, "teams"), "spawns", message)
        for problem in team_problems(team, settings, prompt=True) if settings else ():
            document.report((*at, "teams"), "spawns", problem)
        check_work_keys(spawns.as_work_keys, team, theirs, document, at)
    if theirs:
        _check_inherited_teams(step, theirs, pipeline, document, at, has_text=True)
    if step.review and set(spawns.teams or [step.target_team]) == {step.review.team}:
        message = f"team '{step.review.team}' reviews every task, so another team must be there to write them"
        document.report((*at, "teams"), "spawns", message)
    own = settings.teams.get(step.target_team) if settings else None
    if own and own.task_queue:
        message = f"team '{step.target_team}' works on another machine, from which task files are not fetched"
        document.report(at, "spawns", f"{message}; plan with a team on this one")


def _check_placeholders(
    texts: Iterable[str], step: Step | None, pipeline: Pipeline, ancestry: Ancestry, document: Document, at: Location
) -> None:
    for name in dict.fromkeys(name for text in texts for name in names_in(text)):
        problem = None
        if name.startswith("params.") and (param := name.removeprefix("params.")) not in pipeline.params:
            hint = hint_for(param, pipeline.params, document)
            problem = f"is not declared{hint or '; give it a default under params'}"
        elif name.startswith("steps.") and not (step and ancestry.depends(step, step_and_field(name)[0])):
            problem = "names a step that this one does not depend on"
        elif name.startswith("task.") and step is None:
            document.report(at, "placeholder", f"{{{{ {name} }}}} stays as it is, since a gate has no task", "warning")
        if problem:
            document.report(at, "placeholder", f"{{{{ {name} }}}} {problem}")
