"""Rules on whether a team can do the work it is given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reconciler.spec.document import Document, Location
from reconciler.spec.fields import did_you_mean
from reconciler.spec.terms import Terms

if TYPE_CHECKING:
    from reconciler.spec.settings import Settings

SCOPE_EXAMPLE = 'allowed_resources: {paths: ["src/**", "tests/**"]}'


def unknown_team(name: str, settings: Settings) -> str:
    hint = did_you_mean(name, settings.teams) or f"; the teams are {', '.join(settings.teams)}"
    return f"team '{name}' is not configured in reconciler.yaml{hint}"


def team_problems(name: str, settings: Settings, *, prompt: bool) -> Iterator[str]:
    team = settings.teams.get(name)
    if team is None:
        yield unknown_team(name, settings)
    elif prompt and team.agent == "command" and not team.command:
        yield f"team '{name}' cannot take a prompt; give it an `agent` or a `command` in reconciler.yaml"


def check_terms(terms: Terms, team_name: str, settings: Settings | None, document: Document, at: Location) -> None:
    if "allowed_resources" not in terms.model_fields_set:
        for key in sorted({"verify", "review", "pins"} & terms.model_fields_set):
            document.report((*at, key), key, f"{key} applies to a change, so it needs `{SCOPE_EXAMPLE}`")
    if settings is None:
        return
    if terms.review and terms.review.team:
        for problem in team_problems(terms.review.team, settings, prompt=True):
            document.report((*at, "review"), "review", problem)
    allowed, team = terms.allowed_resources, settings.teams.get(team_name)
    if allowed and allowed.commands is not None and team and team.agent != "claude":
        message = f"`commands` cannot be enforced for a {team.agent} agent; it is only stated in the prompt"
        document.report((*at, "allowed_resources", "commands"), "commands", message, "warning")
    if allowed and allowed.merge_policy == "pr" and not (settings.repository.remote and settings.repository.pr_command):
        message = "merge_policy pr needs repository.remote and repository.pr_command in reconciler.yaml"
        document.report((*at, "allowed_resources", "merge_policy"), "merge_policy", message)
