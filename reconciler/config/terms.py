"""The terms of a change: where it lands, and what it must pass.

They are copied out of reconciler.yaml when a task is dispatched or a run starts, and nothing reads those settings
for that work again. The file is often tracked, so `git switch` can change it under a running agent, and an approval
must not carry over to a branch that the approver never saw. Only `retry` takes newer terms.
"""

import shlex
from typing import Any, cast, get_args

from msgspec.structs import asdict

from reconciler.config.commit_template import DEFAULT_TEMPLATE
from reconciler.config.compiled import Argv, Examiner, MergePolicy, Review, SandboxMode, TaskSpec
from reconciler.config.guards.secrets import redact
from reconciler.config.placeholders import names_in
from reconciler.config.repositories import about
from reconciler.config.settings import (
    FurtherRepositorySettings,
    RepositorySettings,
    ServiceSettings,
    Settings,
    TeamSettings,
    TestsSettings,
    TieredRules,
)
from reconciler.config.values import Value, replace

_WEAKEST_FIRST: tuple[SandboxMode, ...] = ("off", "auto", "required", "strict")


_COMMANDS = ("setup", "tests.select", "verify", "required_verify", "health_probe", "pr_command")


class Target(Value, frozen=True, kw_only=True):
    repository: str
    """As reconciler.yaml spells it, so that a workspace can be moved."""
    branch: str
    remote: str | None = None
    name: str = ""
    """Its key in `repositories`, if it is one of those."""

    def __str__(self) -> str:
        place = "" if self.repository == "." else f" in {self.repository}"
        return self.branch + (f" of {self.remote}" if self.remote else "") + place


class Terms(Value, frozen=True, kw_only=True):
    target: Target
    tiered: TieredRules
    setup: tuple[Argv, ...] = ()
    setup_inputs: tuple[str, ...] = ()
    verify: tuple[Argv, ...] = ()
    required_verify: tuple[Argv, ...] = ()
    test_paths: tuple[str, ...] = ()
    also_test_paths: tuple[str, ...] = ()
    tests: TestsSettings = TestsSettings()
    services: dict[str, ServiceSettings] = {}
    prove: bool = False
    review: Review | None = None
    examiner: Examiner | None = None
    instructions: str | None = None
    instructions_digest: str | None = None
    """The digest of that file's text, as the target had it."""
    stack: int = 0
    include_ignored: tuple[str, ...] = ()
    merge_policy: MergePolicy = "tiered"
    allowed_merge_policies: tuple[MergePolicy, ...] = get_args(MergePolicy)
    commit_message: str = DEFAULT_TEMPLATE
    health_probe: Argv | None = None
    pr_command: Argv | None = None
    sandboxes: dict[str, SandboxMode] = {}
    """Each team's `sandbox`. The rest of a team says how to reach its agent, and is read when an attempt starts."""
    default_sandboxes: tuple[str, ...] = ()
    """The teams whose `sandbox` the operator had not named."""

    @property
    def all_test_paths(self) -> tuple[str, ...]:
        return (*self.test_paths, *self.also_test_paths)

    @property
    def placeholders(self) -> tuple[str, ...]:
        commands = (*self.setup, *self.verify, *self.required_verify, self.health_probe or (), self.pr_command or ())
        return tuple({name: None for command in commands for word in command for name in names_in(word)})

    def sandbox_for(self, name: str, team: TeamSettings) -> SandboxMode:
        """The operator may tighten a task's sandbox later, and never loosen it. A new default does neither."""
        frozen = self.sandboxes.get(name, team.sandbox)
        is_tighter = _WEAKEST_FIRST.index(team.sandbox) > _WEAKEST_FIRST.index(frozen)
        return team.sandbox if is_tighter and not team.sandbox_is_default else frozen


def held_to(terms: Terms | None, spec: TaskSpec) -> TaskSpec:
    """The spec of retried work. If its policy has been forbidden since, it gets the operator's default."""
    if terms is None or spec.scope is None or spec.scope.merge_policy in terms.allowed_merge_policies:
        return spec
    return replace(spec, scope=replace(spec.scope, merge_policy=terms.merge_policy))


def target_of(settings: Settings, name: str = "") -> Target:
    repository = about(settings, name).repository
    name = repository.name if isinstance(repository, FurtherRepositorySettings) else name
    return Target(repository=repository.path, branch=repository.branch, remote=repository.remote, name=name)


def present_terms(settings: Settings, repository_name: str = "") -> Terms:
    """A field of `Terms` that has the name of a repository's setting is a copy of that setting."""
    repository = about(settings, repository_name).repository
    if repository.instructions:  # The file steers all later work, so no change to it lands unasked.
        protected = (*repository.tiered.also_protected, repository.instructions)
        repository = replace(repository, tiered=replace(repository.tiered, also_protected=protected))
    return Terms(
        **{name: value for name, value in asdict(repository).items() if name in Terms.__struct_fields__},
        target=target_of(settings, repository_name),
        sandboxes={name: team.sandbox for name, team in settings.teams.items()},
        default_sandboxes=tuple(name for name, team in settings.teams.items() if team.sandbox_is_default),
    )


def differences(old: Terms, new: Terms) -> list[str]:
    """In words, by the names of the settings."""
    before, after = _in_words(old), _in_words(new)
    return [
        f"{name} was {was}, and is now {after[name]}" for name, was in before.items() if after.get(name, was) != was
    ]


def _in_words(terms: Terms) -> dict[str, str]:
    # The default policy is left out, since a task that has been dispatched has its own.
    copied = (name for name in RepositorySettings.__struct_fields__ if name in Terms.__struct_fields__)
    settings = {name: getattr(terms, name) for name in copied if name != "merge_policy"}
    words = {"the target": str(terms.target)}
    for name, value in settings.items():
        parts = (
            {f"{name}.{key}": each for key, each in asdict(value).items()}
            if isinstance(value, Value)
            else {name: value}
        )
        words |= {key: _spelled(key, each) for key, each in parts.items()}
    words = {key: text for key, text in words.items() if not key.startswith(("review.", "examiner."))}
    for name, second in (("review", terms.review), ("examiner", terms.examiner)):
        words[name] = f"by team {second.team}" if second else "unset"
    return words | {f"teams.{name}.sandbox": mode for name, mode in terms.sandboxes.items()}


def _spelled_service(service: ServiceSettings) -> str:
    variables = "".join(f", with {name}={value}" for name, value in service.variables.items())
    ready = f"ready by `{shlex.join(service.ready)}` within {service.ready_seconds:g} s"
    return redact(f"`{shlex.join(service.command)}`, {ready}{variables}")


def _spelled(name: str, value: Any) -> str:
    if value in (None, (), {}):
        return "unset"
    if name == "services":
        return "; ".join(f"{key}: {_spelled_service(service)}" for key, service in value.items())
    if name in _COMMANDS:
        commands = [value] if isinstance(value[0], str) else value
        return "; ".join(f"`{shlex.join(command)}`" for command in commands)
    if isinstance(value, tuple):
        return ", ".join(cast("tuple[str, ...]", value))
    return repr(value) if isinstance(value, str) and not value.isalpha() else str(value)
