"""Reads and checks reconciler.yaml and pipeline files. It writes nothing."""

import os
import re
from pathlib import Path

import msgspec

from reconciler.config.catalog import SETTINGS_FILE, PipelineFile
from reconciler.config.compile import compile_pipeline
from reconciler.config.compiled import digest
from reconciler.config.document import Document, Location, read_source
from reconciler.config.findings import Diagnostic, Invalid, errors_in, in_order
from reconciler.config.graph_rules import check_graph
from reconciler.config.guards.ids import NAME_MAX, id_problem
from reconciler.config.guards.text import printable
from reconciler.config.guards.waivers import Objection, secret_objections
from reconciler.config.parsing import parse
from reconciler.config.pipeline import Pipeline
from reconciler.config.prompt_rules import Prompts
from reconciler.config.repositories import about, key_of
from reconciler.config.settings import Settings
from reconciler.config.settings_file import SettingsFile, freeze_settings
from reconciler.config.settings_forge import check_forge
from reconciler.config.settings_repository import Repository
from reconciler.config.step_rules import check_members
from reconciler.config.team_rules import (
    check_second_agents,
    metering_gaps,
    sandbox_gaps,
    stronger_problems,
    unknown_team,
)
from reconciler.config.text_rules import ON_STEP, as_findings
from reconciler.config.triggers import compile_trigger
from reconciler.config.values import replace
from reconciler.files import signature

_WAIVE_KEY = re.compile(r"\bwaive:")
_SECRETS_LISTED_MAX = 100


def load_settings(path: Path) -> Settings:
    return check_settings(path)[0]


def check_settings(path: Path) -> tuple[Settings, tuple[Diagnostic, ...]]:
    """The settings, and the warnings about them. Raises Invalid if there is an error."""
    text = read_source(path, SETTINGS_FILE)
    document = Document(text, SETTINGS_FILE)
    document.add(as_findings(secret_objections(text), SETTINGS_FILE))
    settings = parse(SettingsFile, document)
    _check_teams(settings, document)
    repositories = {"": settings.repository, **(settings.repositories or {})}
    for name, repository in repositories.items():
        _check_policies(repository, document, key_of(name))
    if errors_in(document.findings):
        raise Invalid(in_order(document.findings))
    frozen = freeze_settings(settings, _first_name(settings, path.parent))
    _check_targets(settings, path.parent, document)
    for name, repository in repositories.items():
        _check_repository(repository, frozen, document, key_of(name))
        if forge := settings.repositories[name].forge if name else settings.forge:
            check_forge(forge, repository, about(frozen, name), document, key_of(name) if name else ())
    for name in frozen.teams:
        for problem in stronger_problems(name, frozen):
            document.report(("teams", name, "stronger"), "stronger", problem)
    if errors_in(document.findings):
        raise Invalid(in_order(document.findings))
    for name, key, message in sandbox_gaps(frozen):
        document.report(("teams", name, key), key, message, "warning")
    for name, message in metering_gaps(frozen):
        document.report(("teams", name), "usage", message, "warning")
    return frozen, in_order(document.findings)


def _check_teams(settings: SettingsFile, document: Document) -> None:
    for name, team in (settings.teams or {}).items():
        if team.fallback and team.fallback not in settings.teams:
            document.report(("teams", name, "fallback"), "fallback", unknown_team(team.fallback, settings.teams))
        if team.agent == "cokacdir" and not {"chat_id", "key_file"} <= team.model_fields_set:
            document.report(("teams", name), "teams", f"the cokacdir team '{name}' needs chat_id and key_file")
        if team.task_queue and team.agent in ("cokacdir", "external"):
            document.report(("teams", name, "task_queue"), "task_queue", f"a worker cannot run a {team.agent} agent")
    if (coordinator := settings.pickup.coordinator) and settings.teams and coordinator not in settings.teams:
        document.report(("pickup", "coordinator"), "coordinator", unknown_team(coordinator, settings.teams))


def _check_repository(repository: Repository, settings: Settings, document: Document, at: Location) -> None:
    check_second_agents(repository.review, repository.examiner, settings, document, at)
    if repository.tiered.min_evidence == "confirmed" and not repository.examiner:
        message = "only an examiner confirms a change, so without one nearly every change asks"
        document.report((*at, "tiered", "min_evidence"), "examiner", message, "warning")


def _folder_of(repository: Repository, root: Path) -> Path:
    return (root / os.path.expanduser(repository.path)).resolve()


def _first_name(settings: SettingsFile, root: Path) -> str:
    """`repository` goes by its folder's name. It has none in a mere folder of repositories, and takes no task there."""
    folder = _folder_of(settings.repository, root)
    is_used = "repository" in settings.model_fields_set or (folder / ".git").exists()
    if not is_used:
        return ""
    return "repository" if folder.name in settings.repositories else printable(folder.name)


def _check_targets(settings: SettingsFile, root: Path, document: Document) -> None:
    """Two queues that landed on one branch would overtake each other for ever."""
    first = settings.repository
    taken = {(_folder_of(first, root), first.branch): "repository"}
    forges = {settings.forge.address: "forge"} if settings.forge else {}
    for name, each in settings.repositories.items():
        if "path" not in each.model_fields_set:
            document.report(key_of(name), "path", f"the repository '{name}' needs a `path`")
        elif (other := taken.setdefault((_folder_of(each, root), each.branch), name)) != name:
            document.report((*key_of(name), "path"), "path", f"'{name}' has the same folder and branch as '{other}'")
        if each.forge and each.forge.intake and (other := forges.setdefault(each.forge.address, name)) != name:
            document.report((*key_of(name), "forge"), "forge", f"'{name}' would take the same issues as '{other}'")


def _check_policies(repository: Repository, document: Document, at: Location) -> None:
    policy, allowed = repository.merge_policy, repository.allowed_merge_policies
    if (named := repository.default_resources and repository.default_resources.merge_policy) and named not in allowed:
        message = f"merge_policy {named} is not in allowed_merge_policies ({', '.join(allowed)})"
        document.report((*at, "default_resources", "merge_policy"), "merge_policy", message)
    # A value that could not be read has become the default, and has a finding of its own.
    is_chosen = "merge_policy" in repository.model_fields_set
    if policy not in allowed and is_chosen and not any(f.rule == "merge_policy" for f in document.findings):
        message = f"merge_policy {policy} is not in allowed_merge_policies ({', '.join(allowed)})"
        document.report((*at, "merge_policy"), "merge_policy", message)


def load_pipeline(root: Path, path: Path, settings: Settings | None) -> PipelineFile:
    """Check one pipeline file. It never raises. Without settings, the rules about teams are left out."""
    relative = os.path.relpath(path, root) if path.is_relative_to(root) else str(path)
    name = printable(relative)
    file = PipelineFile(
        file=name, id=printable(path.stem), version="", findings=(), inputs={str(path): signature(path)}
    )
    if name != relative:  # Records could not refer to this file.
        message = "the file's name is not UTF-8, or holds a control character; rename it"
        return replace(file, findings=(Diagnostic(name, 1, None, "file", "error", message),))
    secrets: list[Objection] = []
    try:
        text = read_source(path, name)
        secrets = secret_objections(text)
        # While a file cannot be read its waivers cannot either, and a typo should not send it to quarantine.
        file = replace(file, version=digest(text), holds_secret=bool(secrets) and not _WAIVE_KEY.search(text))
        return _check_pipeline(file, text, secrets, root, path.parent, settings)
    except Invalid as invalid:
        findings = [finding for finding in invalid.findings if finding.rule != "secret" or finding.file != name]
    except Exception as error:  # A fault in a rule must not stop the other pipelines.
        message = f"this file could not be checked ({type(error).__name__}); please report that, with the file"
        findings = [Diagnostic(name, 1, None, "internal", "error", message)]
    return replace(file, findings=in_order(as_findings(secrets, name) + findings))


def _check_pipeline(
    file: PipelineFile, text: str, secrets: list[Objection], root: Path, folder: Path, settings: Settings | None
) -> PipelineFile:
    document = Document(text, file.file)
    pipeline = parse(Pipeline, document)
    unwaived = _report_secrets(secrets, pipeline, document)
    if "id" not in pipeline.model_fields_set and (problem := id_problem(file.id, NAME_MAX)):
        document.report((), "id", f"the file's name cannot be the pipeline's id, so add `id: NAME`: {problem}")
    finder = Prompts(root, folder, document)
    prompts = [finder.of(step, ("steps", index)) for index, step in enumerate(pipeline.steps or [])]
    check_members(pipeline, prompts, settings, document)
    check_graph(pipeline, document)

    file = replace(
        file,
        id=pipeline.id if pipeline.id and not secret_objections(pipeline.id) else file.id,
        holds_secret=unwaived,
        findings=in_order(document.findings),
        inputs=file.inputs | finder.inputs,
    )
    if not file.valid:
        return file
    frozen = msgspec.Raw(msgspec.json.encode(compile_pipeline(pipeline, file.id, text, prompts, settings)))
    return replace(file, frozen=frozen, triggers=tuple(map(compile_trigger, pipeline.triggers)))


def _report_secrets(secrets: list[Objection], pipeline: Pipeline, document: Document) -> bool:
    """Whether any is left once each step's waivers have been applied to its own lines."""
    steps = pipeline.steps or []
    owners = {
        line: index for index in range(len(steps) if secrets else 0) for line in document.lines_of(("steps", index))
    }
    findings: list[Diagnostic] = []
    for secret in secrets:
        if (index := owners.get(secret.line)) is None:
            findings += as_findings([secret], document.file)
        else:
            step_id = document.step_at(("steps", index))
            findings += as_findings([secret], document.file, steps[index].waive, ON_STEP, step_id)
        if len(findings) == _SECRETS_LISTED_MAX:
            break
    document.add(findings)
    return bool(findings)
