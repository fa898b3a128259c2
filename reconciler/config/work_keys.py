"""The terms that a pipeline's step and a task file can both set."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from reconciler.config.compiled import Examiner, MergePolicy, Review, Scope, TaskSpec
from reconciler.config.fields import Choice, Commands, Listed, Many, Name, Positive, Span, Text
from reconciler.config.guards.globs import glob_problem
from reconciler.config.parsing import Model


def _inside_repository(path: str) -> str:
    if not path or path.startswith(("/", "~/")) or ".." in path.split("/"):
        raise ValueError(f"'{path}' must be relative to the repository's root, without '..'")
    return path.removeprefix("./") or "**"


RepositoryPath = Annotated[str, AfterValidator(_inside_repository)]


def _compiles(pattern: str) -> str:
    if problem := glob_problem(pattern):
        raise ValueError(f"'{pattern[:200]}' cannot be used: {problem}")
    return pattern


def checked_glob(pattern: str) -> str:
    """Check a glob that comes from no file. Raises ValueError."""
    return _compiles(_inside_repository(pattern))


Glob = Annotated[RepositoryPath, AfterValidator(_compiles)]


class AllowedResources(Model):
    paths: Listed[Glob]
    """Globs of what may change. An empty list means read-only."""
    forbidden_paths: Listed[Glob] = []
    """Globs of what may not change; these win."""
    commands: Many[Text] | None = None
    """The shell commands that the agent may run. Default: any."""
    ttl_hours: Span | None = None
    """The scope ends this long after dispatch."""
    merge_policy: Choice[MergePolicy] | None = None
    """Default: the repository's."""


class ReviewTerms(Model):
    team: Name
    rounds: Positive = 2


class ExaminerTerms(Model):
    team: Name


def none_if_false(value: Any) -> Any:
    return None if str(value).lower() in ("false", "no", "off") else value


class WorkKeys(Model):
    allowed_resources: AllowedResources | None = None
    verify: Commands | None = None
    """Commands that must pass on the commit that lands, after the repository's."""
    replace_verify: bool = False
    """This `verify` stands in for the repository's. `required_verify` still runs."""
    attempts: Positive | None = None
    """How many attempts may fail. Default: limits.attempts_per_step for a prompt, and 1 for `run`."""
    prove: bool | None = None
    """The change's new tests must fail without the rest of it. Default: repository.prove."""
    review: Annotated[
        ReviewTerms | None, BeforeValidator(none_if_false, json_schema_input_type=ReviewTerms | Literal[False] | None)
    ] = None
    """A second agent judges the change before it lands. Default: repository.review; `false` opts out of that."""
    examiner: Annotated[
        ExaminerTerms | None,
        BeforeValidator(none_if_false, json_schema_input_type=ExaminerTerms | Literal[False] | None),
    ] = None
    """A second agent writes tests from the task's text alone. Default: repository.examiner; `false` opts out."""
    timeout_minutes: Span = 60
    allow_empty: bool = False
    """Succeed even if nothing was changed."""
    pins: dict[RepositoryPath, Choice[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]]] = {}
    """Files, each with the sha256 that it must have at the start and at landing."""


def compile_work_keys(terms: WorkKeys, default_policy: MergePolicy, *, is_command: bool = False) -> TaskSpec:
    allowed = terms.allowed_resources
    return TaskSpec(
        # A command may have sent the invoice before it failed, so it is repeated only where its author says so.
        attempts=terms.attempts or (1 if is_command else None),
        needs_named_sandbox=not (allowed or is_command),
        replace_verify=terms.replace_verify,
        timeout_s=terms.timeout_minutes * 60,
        has_own_timeout="timeout_minutes" in terms.model_fields_set,
        scope=allowed
        and Scope(
            paths=tuple(allowed.paths),
            forbidden_paths=tuple(allowed.forbidden_paths),
            commands=None if allowed.commands is None else tuple(allowed.commands),
            ttl_hours=allowed.ttl_hours,
            merge_policy=allowed.merge_policy or default_policy,
        ),
        verify=None if terms.verify is None else tuple(map(tuple, terms.verify)),
        review=terms.review and Review(team=terms.review.team, rounds=terms.review.rounds),
        skips_review=terms.review is None and "review" in terms.model_fields_set,
        examiner=terms.examiner and Examiner(team=terms.examiner.team),
        skips_examiner=terms.examiner is None and "examiner" in terms.model_fields_set,
        pins=terms.pins,
        prove=terms.prove,
        allow_empty=terms.allow_empty,
    )
