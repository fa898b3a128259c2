"""Reads and checks reconciler.yaml and pipeline files. It writes nothing."""

import os
from pathlib import Path

import msgspec

from reconciler.files import signature
from reconciler.guards.ids import NAME_MAX, id_problem
from reconciler.guards.text import printable
from reconciler.spec.catalog import SETTINGS_FILE, PipelineFile
from reconciler.spec.document import Document, read_source
from reconciler.spec.findings import Finding, Invalid, errors_in
from reconciler.spec.freeze import freeze
from reconciler.spec.graph_rules import check_graph
from reconciler.spec.model import parse
from reconciler.spec.pipeline import Pipeline
from reconciler.spec.prompt_rules import Prompts
from reconciler.spec.settings import Settings
from reconciler.spec.step_rules import check_members
from reconciler.spec.team_rules import unknown_team
from reconciler.spec.text_rules import secret_findings
from reconciler.spec.triggers import freeze_trigger
from reconciler.spec.work import digest


def load_settings(path: Path) -> Settings:
    text = read_source(path, SETTINGS_FILE)
    document = Document(text, SETTINGS_FILE)
    document.findings += secret_findings(text, SETTINGS_FILE)
    settings = parse(Settings, document)
    for name, team in (settings.teams or {}).items():
        if team.fallback and team.fallback not in settings.teams:
            document.report(("teams", name, "fallback"), "fallback", unknown_team(team.fallback, settings))
        if team.agent == "cokacdir" and not {"chat_id", "key_file"} <= team.model_fields_set:
            document.report(("teams", name), "teams", f"the cokacdir team '{name}' needs chat_id and key_file")
        if team.task_queue and team.agent in ("cokacdir", "external"):
            document.report(("teams", name, "task_queue"), "task_queue", f"a worker cannot run a {team.agent} agent")
    if (coordinator := settings.pickup.coordinator) and settings.teams and coordinator not in settings.teams:
        document.report(("pickup", "coordinator"), "coordinator", unknown_team(coordinator, settings))
    if document.findings:
        raise Invalid(_in_order(document.findings))
    return settings


def load_pipeline(root: Path, path: Path, settings: Settings | None) -> PipelineFile:
    """Check one pipeline file. Without settings, the rules about teams are left out."""
    name = printable(os.path.relpath(path, root) if path.is_relative_to(root) else str(path))
    result = PipelineFile(
        file=name, id=printable(path.stem), version="", findings=(), inputs={str(path): signature(path)}
    )
    secrets: list[Finding] = []
    try:
        text = read_source(path, name)
        secrets = secret_findings(text, name)
        result = msgspec.structs.replace(result, version=digest(text), holds_secret=bool(secrets))
        document = Document(text, name)
    except Invalid as unreadable:
        return msgspec.structs.replace(result, findings=_in_order(secrets + unreadable.findings))

    document.findings += secrets
    pipeline = parse(Pipeline, document)
    if "id" not in pipeline.model_fields_set and (problem := id_problem(result.id, NAME_MAX)):
        document.report((), "id", f"the file's name cannot be the pipeline's id, so add `id: NAME`: {problem}")
    finder = Prompts(root, path.parent, document)
    prompts = [finder.of(step, ("steps", index)) for index, step in enumerate(pipeline.steps or [])]
    check_members(pipeline, prompts, settings, document)
    check_graph(pipeline, document)

    result = msgspec.structs.replace(
        result,
        id=result.id if secrets else pipeline.id or result.id,
        findings=_in_order(document.findings),
        inputs=result.inputs | finder.inputs,
    )
    if errors_in(document.findings):
        return result
    frozen = msgspec.Raw(msgspec.json.encode(freeze(pipeline, result.id, text, prompts)))
    return msgspec.structs.replace(result, frozen=frozen, triggers=tuple(map(freeze_trigger, pipeline.triggers)))


def _in_order(findings: list[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: (finding.file, finding.line)))
