"""The `forge` section of reconciler.yaml, and the rules that tie it to the rest."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from reconciler.config.document import Document, Location
from reconciler.config.fields import Choice, Count, Listed, Name, Positive, Text
from reconciler.config.parsing import Model
from reconciler.config.settings import Settings
from reconciler.config.settings_repository import Repository, default_policy
from reconciler.config.settings_services import Variable
from reconciler.config.team_rules import SCOPE_EXAMPLE, check_work_keys, team_problems
from reconciler.config.work_keys import AllowedResources, WorkKeys, compile_work_keys

_GITHUB = "https://api.github.com"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _server(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"\s", url.strip()):
        raise ValueError("write the server's address, as in https://git.example.org")
    if parts.username or parts.query or parts.fragment:
        raise ValueError("write the address alone; the token belongs in the variable that token_env names")
    return _GITHUB if parts.hostname in ("github.com", "www.github.com") else url.strip().rstrip("/")


def _repository(name: str) -> str:
    name = name.strip().strip("/").removesuffix(".git")
    if not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", name, re.ASCII):
        raise ValueError("write it as owner/name")
    return name


def _label(name: str) -> str:
    if not name.strip() or "," in name:
        raise ValueError("name one label, with no comma in it")
    return name.strip()


Login = Annotated[Text, AfterValidator(lambda login: login.strip().removeprefix("@"))]


class Intake(WorkKeys):
    """The terms of each task that comes from an issue."""

    label: Annotated[Text, AfterValidator(_label)] = "agent"
    team: Name
    token_budget: Positive | None = None
    """Default: limits.task_tokens."""


class Forge(Model):
    kind: Choice[Literal["github", "gitea"]] = "github"
    url: Annotated[Text, AfterValidator(_server)] = _GITHUB
    """The address of GitHub's API, or of a Gitea server."""
    repository: Annotated[Text, AfterValidator(_repository)]
    token_env: Variable = "FORGE_TOKEN"
    """The name of the variable that holds the token."""
    trusted: Listed[Login] | None = None
    """Whose labels, replies and reviews count. Default: those who may write to the repository."""
    trusted_bots: Listed[Login] = []
    """Review bots whose findings on a pull request go to its agent, besides what `trusted` people say."""
    poll_seconds: Annotated[float, Field(gt=0, le=86400)] = 60
    max_rounds: Count = 3
    """How often a pull request's checks, reviews and conflicts go back to its agent."""
    intake: Intake | None = None

    @property
    def address(self) -> str:
        return f"{self.url}/{self.repository}".casefold()


def _with_scope(intake: Intake, repository: Repository) -> Intake:
    """Work from an issue goes back as a pull request, unless the operator has named a policy."""
    scope: AllowedResources | None = intake.allowed_resources or repository.default_resources
    unset = "merge_policy" not in repository.model_fields_set and "pr" in repository.allowed_merge_policies
    if scope is None:
        return intake
    scope = scope.model_copy(
        update={"merge_policy": scope.merge_policy or ("pr" if unset else default_policy(repository))}
    )
    return intake.model_copy(update={"allowed_resources": scope})


def frozen_forge(forge: Forge, repository: Repository) -> dict[str, Any]:
    frozen = forge.model_dump(exclude={"intake"})
    if forge.intake:
        intake = _with_scope(forge.intake, repository)
        spec = compile_work_keys(intake, "pr")
        frozen["intake"] = {
            "label": intake.label,
            "team": intake.team,
            "token_budget": intake.token_budget,
            "spec": spec,
        }
    return frozen


def check_forge(forge: Forge, repository: Repository, settings: Settings, document: Document, within: Location) -> None:
    if forge.kind != "github" and forge.url == _GITHUB:
        document.report(
            (*within, "forge", "kind"), "forge", f"a {forge.kind.title()} needs forge.url, the address of its server"
        )
    if forge.url.startswith("http:") and urlsplit(forge.url).hostname not in _LOOPBACK:
        document.report(
            (*within, "forge", "url"), "forge", "with http, the token crosses the network in clear text", "warning"
        )
    if forge.intake is None:
        return
    at, intake = (*within, "forge", "intake"), _with_scope(forge.intake, repository)
    if intake.allowed_resources is None:
        document.report(at, "allowed_resources", f"a task from an issue needs a scope, such as `{SCOPE_EXAMPLE}`")
        return
    for problem in team_problems(intake.team, settings, prompt=True):
        document.report((*at, "team"), "team", problem)
    check_work_keys(intake, intake.team, settings, document, at)
    policy, own_scope = intake.allowed_resources.merge_policy, forge.intake.allowed_resources
    if policy in ("auto", "tiered") and not (own_scope and own_scope.merge_policy):
        message = (
            f"issues inherit the merge policy {policy}, so their work can land with no pull request; "
            "name the merge_policy that you mean under the intake's allowed_resources"
        )
        document.report(at, "merge_policy", message, "warning")
    teams, name = list[str](), intake.team
    while name and name not in teams and (team := settings.teams.get(name)):
        teams.append(name)
        if team.sandbox != "strict":
            message = f"strangers' text reaches team '{name}', whose keys could go anywhere; set `sandbox: strict`"
            document.report((*at, "team"), "strict", message, "warning")
        name = team.fallback
