"""Says which of the defaults that changed in 0.3 affect this workspace. `docs/changelog.md` lists them all."""

from collections.abc import Iterator, Sequence

from reconciler.cli.doctor import Diagnosis
from reconciler.config.repositories import repositories_in_use
from reconciler.core.workspace import Workspace
from reconciler.core.world import World
from reconciler.engine.reconciler import Reconciler

_NAMED_MAX = 5


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    """A workspace with no ledger may be new, or a fresh clone of an old one, so there these are only information."""
    world = reconciler.look()
    begun = world.records.get(Workspace, "workspace")
    if begun and begun.first_release:
        return
    for detail, way_back in (*_of_teams(world), *_of_the_repository(world), *_of_pipelines(world)):
        if begun:
            yield Diagnosis("upgrade", "warning", f"since 0.3, {detail}", way_back)
        else:
            yield Diagnosis("defaults", "ok", detail)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED_MAX]) + (f" and {len(names) - _NAMED_MAX} more" if len(names) > _NAMED_MAX else "")


def _of_teams(world: World) -> Iterator[tuple[str, str]]:
    """Each change, with what the operator can do about it."""
    teams = {name: team for name, team in world.settings.teams.items() if team.takes_prompts}
    if unnamed := [name for name, team in teams.items() if team.sandbox_is_default]:
        yield (
            f"a team that names no `sandbox` has the strict one: {_listed(unnamed)}",
            "write `sandbox: strict` with the `hosts` that it needs, or `sandbox: auto` for the ordinary one",
        )
    named = [name for name, team in teams.items() if team.sandbox == "strict" and name not in unnamed]
    if named and world.records.get(Workspace, "workspace"):
        yield (
            f"the strict sandbox shows only system programs, toolchains and what is listed: {_listed(named)}",
            "list other folders in the team's `readable`; `reconcile doctor --sandbox TEAM` prints what it sees",
        )
    unpriced = [name for name, team in teams.items() if not team.prices]
    if unpriced and world.settings.limits.daily_usd is not None:
        yield (
            f"under daily_usd, a team waits once it has reported tokens and no cost: {_listed(unpriced)}",
            "give the team `prices`",
        )


def _of_the_repository(world: World) -> Iterator[tuple[str, str]]:
    if "" not in repositories_in_use(world.settings):
        return
    repository = world.settings.repository
    if repository.health_probe:
        yield (
            "health_probe runs as verify does, in the team's sandbox and with its variables",
            "name what the probe needs in the team's `env`, `hosts` and `ports`",
        )
    if repository.verify and world.records.get(Workspace, "workspace"):
        yield (
            "a task's own `verify` runs after the repository's, and not in its place",
            "write `replace_verify: true` in a task file or step whose verify must stand alone",
        )
    is_unchecked = not (repository.verify or repository.required_verify)
    is_tiered = repository.merge_policy == "tiered" and repository.tiered.min_evidence != "unchecked"
    if is_unchecked and is_tiered and any(team.takes_prompts for team in world.settings.teams.values()):
        yield (
            "`tiered` asks about a change that has passed no check, and the repository has no verify",
            "set repository.verify, or `tiered: {min_evidence: unchecked}`",
        )
    elif is_tiered and repository.tiered.min_evidence == "proven" and world.records.get(Workspace, "workspace"):
        yield (
            "`tiered` asks about a change unless a test of its own fails without it",
            "write `tiered: {min_evidence: passing}` to land what merely passes",
        )
    if repository.setup and repository.reuse_setup and not repository.setup_inputs:
        yield (
            "with no setup_inputs, a copy of what setup has left serves only the very same tree",
            "name all the files that setup depends on in repository.setup_inputs",
        )


def _of_pipelines(world: World) -> Iterator[tuple[str, str]]:
    pipelines = [file.compiled() for file in world.spec.files if file.valid]
    steps = {f"{pipeline.id}.{step.id}": step for pipeline in pipelines for step in pipeline.steps}
    once = [name for name, step in steps.items() if step.spec.command and step.spec.attempts == 1]
    if once and world.settings.limits.attempts_per_step > 1 and world.records.get(Workspace, "workspace"):
        yield f"a `run` step that fails is not run again: {_listed(once)}", "give `attempts: 2` to one that may be"
    defaulted = {name for name, team in world.settings.teams.items() if team.sandbox_is_default}
    if unscoped := [name for name, step in steps.items() if step.spec.needs_named_sandbox and step.team in defaulted]:
        yield (
            f"a prompt with no scope waits until its team names a `sandbox`: {_listed(unscoped)}",
            "give the step allowed_resources, or its team `sandbox: auto`",
        )
    if confined := [
        name for name, step in steps.items() if step.spec.command and step.spec.scope and step.team in defaulted
    ]:
        yield (
            f"a `run` step with a scope has the strict sandbox, unless its team names another: {_listed(confined)}",
            "give its team the `hosts` that it needs, or `sandbox: auto`",
        )
