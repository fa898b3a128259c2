"""Markdown task files: a prompt, with its terms in front matter or in a fenced YAML block."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from reconciler.guards.ids import STEP_MAX, id_problem
from reconciler.guards.text import printable
from reconciler.guards.waivers import injection_objections, secret_objections
from reconciler.spec.document import Document, read_source
from reconciler.spec.fields import Positive, StepId
from reconciler.spec.findings import Finding, Invalid, errors_in
from reconciler.spec.freeze import title_of
from reconciler.spec.limits import PROMPT_BYTES_MAX
from reconciler.spec.model import parse
from reconciler.spec.settings import Settings
from reconciler.spec.team_rules import SCOPE_EXAMPLE, check_terms, team_problems
from reconciler.spec.terms import Terms, freeze_terms
from reconciler.spec.text_rules import ON_DISPATCH, as_findings
from reconciler.spec.work import Assignment, digest


class TaskTerms(Terms):
    """The keys of a task file that we read. Any others are the author's own."""

    task_id: StepId | None = None
    token_budget: Positive | None = None


_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*(\w*)")
_SCOPE_KEY = re.compile(r"""^["']?allowed_resources["']? *:""", re.MULTILINE)


def load_task_file(
    path: Path,
    team: str,
    settings: Settings,
    *,
    task_id: str | None = None,
    allow_no_scope: bool = False,
    waivers: Mapping[str, str] = {},
) -> tuple[Assignment, list[Finding]]:
    name = printable(str(path))
    text = read_source(path, name, PROMPT_BYTES_MAX)
    return parse_task(text, name, team, settings, task_id=task_id, allow_no_scope=allow_no_scope, waivers=waivers)


def parse_task(
    text: str,
    name: str,
    team: str,
    settings: Settings,
    *,
    task_id: str | None = None,
    allow_no_scope: bool = False,
    waivers: Mapping[str, str] = {},
) -> tuple[Assignment, list[Finding]]:
    """The assignment and its warnings. Raises Invalid with every finding if there is an error."""
    front = _FRONT_MATTER.match(text)
    body = text[front.end() :].strip() if front else text.strip()
    document = _terms_document(text, name, front)
    terms = parse(TaskTerms, document)
    document.findings += as_findings(secret_objections(text) + injection_objections(text), name, waivers, ON_DISPATCH)
    check_terms(terms, team, settings, document, ())
    for problem in team_problems(team, settings, prompt=True):
        document.report((), "team", problem)
    if not body:
        document.report((), "prompt", "the file has no text for the agent")
    if "allowed_resources" not in terms.model_fields_set:
        if allow_no_scope:
            message = "there is no allowed_resources: the task works in the workspace, with no scope guard"
            document.report((), "allowed_resources", message, "warning")
        else:
            message = (
                "there is no allowed_resources. Put this at the top of the file, or pass --allow-no-scope:\n\n"
                f"---\n{SCOPE_EXAMPLE}\n---\n"
            )
            document.findings.append(Finding(name, 1, None, "allowed_resources", "error", message))
    chosen = task_id or terms.task_id or Path(name).stem
    if problem := id_problem(chosen, STEP_MAX):
        document.report((), "id", f"'{chosen}' cannot be the task's id, so pass --id or set task_id: {problem}")
    if errors_in(document.findings):
        raise Invalid(document.findings)
    heading = re.search(r"^#+ .*", body, re.MULTILINE)
    work = replace(
        freeze_terms(terms), prompt=digest(body), waivers=dict(waivers), title=title_of(heading[0] if heading else body)
    )
    return Assignment(id=chosen, work=work, text=body, token_budget=terms.token_budget), document.findings


def _terms_document(text: str, name: str, front: re.Match[str] | None) -> Document:
    """The one place that holds the scope, with what the front matter adds to it."""
    documents = [Document(block, name, line) for line, block in _fenced_yaml(text) if _SCOPE_KEY.search(block)]
    if front:
        documents.insert(0, Document(front[1], name, text.count("\n", 0, front.start(1)) + 1))
    terms: dict[str, Any] = {}
    for document in documents:
        data = document.data
        given = cast(dict[str, Any], data) if isinstance(data, dict) else {}
        for key in given.keys() & TaskTerms.model_fields.keys():
            if terms.setdefault(key, given[key]) != given[key]:
                document.report((key,), "duplicate_key", f"{key} is set twice in this file, differently; keep one")
    main = documents[-1] if documents else Document("", name)
    main.findings = [finding for document in documents for finding in document.findings]
    main.data = terms
    return main


def _fenced_yaml(text: str) -> Iterator[tuple[int, str]]:
    lines = text.split("\n")
    opening, start = None, 0
    for number, line in enumerate(lines):
        fence = _FENCE.match(line)
        if fence and not opening:
            opening, start = fence, number + 1
        elif fence and opening and fence[1].startswith(opening[1]) and not fence[2]:
            if opening[2].lower() in ("yaml", "yml", ""):
                yield start + 1, textwrap.dedent("\n".join(lines[start:number]))
            opening = None
