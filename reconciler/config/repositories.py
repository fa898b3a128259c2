"""A workspace's repositories: `repository`, and the further ones that `repositories` names.

Work names a further repository by its key, and `repository` by the empty name. Code about one repository reads
`settings.repository` and `settings.forge`, and `about` gives it settings in which those are the ones that it means.
"""

from reconciler.config.compiled import MergePolicy
from reconciler.config.settings import DefaultResources, Settings
from reconciler.config.values import replace


def about(settings: Settings, name: str) -> Settings:
    """Work may outlive its repository's entry. It then has its frozen terms, and no forge."""
    if not name:
        return settings
    further = settings.repositories.get(name)
    return replace(settings, repository=further or settings.repository, forge=further and further.forge)


def every_repository(settings: Settings) -> dict[str, Settings]:
    return {name: about(settings, name) for name in ("", *settings.repositories)}


def repository_named(settings: Settings, written: str) -> str | None:
    """The name that work carries for what a person has written. None if there is no such repository."""
    if written in settings.repositories:
        return written
    return "" if written in ("", settings.repository.name) else None


def unknown_repository(settings: Settings, written: str) -> str:
    names = ", ".join(filter(None, (settings.repository.name, *settings.repositories)))
    known = f"they are {names}" if settings.repositories else "it has no `repositories`"
    return f"repository '{written[:100]}' is not in reconciler.yaml; {known}"


def label_of(settings: Settings, name: str) -> str | None:
    """What people are told that a repository is called. A workspace with only one has no need to say."""
    return name or settings.repository.name or None


def key_of(name: str) -> tuple[str, ...]:
    """Where a repository's settings are in reconciler.yaml."""
    return ("repositories", name) if name else ("repository",)


def with_defaults(settings: Settings, name: str, scope: DefaultResources | None, policy: MergePolicy) -> Settings:
    """The settings as they would be with this default scope and policy for one repository."""
    if further := settings.repositories.get(name):
        changed = replace(further, default_resources=scope, merge_policy=policy)
        return replace(settings, repositories=settings.repositories | {name: changed})
    return replace(settings, repository=replace(settings.repository, default_resources=scope, merge_policy=policy))


def repositories_in_use(settings: Settings) -> list[str]:
    """The names that work can carry."""
    return [
        name for name in every_repository(settings) if name or settings.repository.name or not settings.repositories
    ]
