"""Markdown task files: a prompt, with its terms in front matter or in a fenced YAML block."""

import difflib
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reconciler.guards.ids import STEP_MAX, id_problem
from reconciler.guards.text import one_line, printable
from reconciler.guards.waivers import injection_objections, secret_objections
from reconciler.spec.compile import title_of
from reconciler.spec.compiled import TaskFile, digest
from reconciler.spec.document import Document, read_source
from reconciler.spec.fields import Positive, StepId
from reconciler.spec.findings import Finding, Invalid, errors_in, in_order
from reconciler.spec.limits import PROMPT_BYTES_MAX, SCOPE_BLOCKS_MAX
from reconciler.spec.parsing import parse
from reconciler.spec.settings import Settings
from reconciler.spec.team_rules import SCOPE_EXAMPLE, check_work_keys, team_problems
from reconciler.spec.text_rules import ON_DISPATCH, as_findings
from reconciler.spec.values import replace
from reconciler.spec.work_keys import WorkKeys, compile_work_keys


class TaskTerms(WorkKeys):
    """The keys of a task file that we read. Any others are the author's own."""

    task_id: StepId | None = None
    title: Any = None
    token_budget: Positive | None = None


_FRONT_MATTER = re.compile(
    r"(?P<title>(?:[ \t]*+(?:#.*+|<!--.*+)?\n)*+)[ \t]*+---[ \t]*+\n(?P<yaml>(?s:.*?))^(?:---|\.\.\.)[ \t]*+$",
    re.MULTILINE,
)
_FENCE = re.compile(r"\s*+(`{3,}+|~{3,}+)\s*+(\w*+)[^`]*+$")
_SCOPE_KEY = re.compile(r"""^[{"']{0,2}allowed_resources["']? *:""", re.MULTILINE)
_OUR_KEY = re.compile(rf"""(?:{"|".join(TaskTerms.model_fields.keys() - {"title"})})["']? *:""")
_NEAR_MISSES_MAX = 200


def load_task_file(
    path: Path,
    team: str,
    settings: Settings,
    *,
    task_id: str | None = None,
    allow_no_scope: bool = False,
    waivers: Mapping[str, str] = {},
) -> tuple[TaskFile, list[Finding]]:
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
) -> tuple[TaskFile, list[Finding]]:
    """The assignment and its warnings. Raises Invalid with every finding if there is an error.

    Waivers come from the caller alone: an agent may have written the text.
    """
    text = _as_read_from_a_file(text, name)
    body, document = _split(text, name)
    terms = parse(TaskTerms, document)
    document.add(as_findings(secret_objections(text) + injection_objections(text), name, waivers, ON_DISPATCH))
    check_work_keys(terms, team, settings, document, ())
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
            document.add([Finding(name, 1, None, "allowed_resources", "error", message)])
    chosen = task_id or terms.task_id or Path(name).stem
    if problem := id_problem(chosen, STEP_MAX):
        document.report((), "id", f"'{chosen}' cannot be the task's id, so pass --id or set task_id: {problem}")
    findings = list(in_order(document.findings))
    if errors_in(findings):
        raise Invalid(findings)
    heading = re.search(r"^#+ .*", body, re.MULTILINE)
    title = title_of(heading[0] if heading else body)
    if isinstance(terms.title, str) and (given := one_line(terms.title, 300)) and given != title:
        title, body = title_of(given), f"# {given}\n\n{body}"
    work = compile_work_keys(terms, settings.repository.merge_policy)
    work = replace(work, prompt_digest=digest(body), title=title, waivers=dict(waivers))
    return TaskFile(id=chosen, spec=work, text=body, token_budget=terms.token_budget), findings


def _as_read_from_a_file(text: str, name: str) -> str:
    """Text that came by another way gets a file's limit and line ends."""
    data = text.encode(errors="replace")
    if len(data) > PROMPT_BYTES_MAX:
        problem = f"is larger than the limit of {PROMPT_BYTES_MAX // 1024:,} KiB"
    elif "\0" in text:
        problem = "holds NUL characters; save it as UTF-8 text"
    else:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    raise Invalid([Finding(name, 1, None, "file", "error", f"the file {problem}")])


def _split(text: str, name: str) -> tuple[str, Document]:
    """The prompt, and the terms from wherever they stand."""
    blocks = [(line, block) for line, block in _fenced_yaml(text) if _SCOPE_KEY.search(block)]
    if len(blocks) > SCOPE_BLOCKS_MAX:
        message = f"allowed_resources is in more than {SCOPE_BLOCKS_MAX} blocks; keep one"
        raise Invalid([Finding(name, blocks[-1][0], None, "limit", "error", message)])
    parts = [Document(block, name, line) for line, block in blocks]
    body, front = text, _FRONT_MATTER.match(text)
    # Under a title, two rules may as well be two lines across the page.
    if front and (not front["title"].strip() or _SCOPE_KEY.search(front["yaml"])):
        try:
            parts.insert(0, Document(front["yaml"], name, text.count("\n", 0, front.start("yaml")) + 1))
            if parts[0].top_keys or parts[0].data is None:
                body = front["title"] + text[front.end() :]
        except Invalid:
            if _OUR_KEY.search(front["yaml"]):
                raise
    for part in parts:
        _point_out_unread_keys(part)
    document = Document("", name)
    document.adopt(parts, TaskTerms.model_fields)
    return body.strip(), document


def _point_out_unread_keys(part: Document) -> None:
    """The author's own keys are none of our business, unless they look meant for us."""
    for key in [key for key in part.top_keys if key not in TaskTerms.model_fields][:_NEAR_MISSES_MAX]:
        if key in ("waive", "waivers"):
            why = "a task file cannot waive a guard; a person does that with `dispatch --waive`"
        elif key in ("forbidden_paths", "merge_policy", "ttl_hours"):
            why = "it belongs under allowed_resources, so indent it"
        elif close := difflib.get_close_matches(key.lower()[:200], TaskTerms.model_fields, n=1, cutoff=0.9):
            why = f"did you mean '{close[0]}'?"
        else:
            continue
        part.report((key,), "unknown_key", f"'{key}' has no effect here: {why}", "warning")


def _fenced_yaml(text: str) -> Iterator[tuple[int, str]]:
    """Each block's first line and text. As in Markdown, the end of the file closes one."""
    lines = text.split("\n")
    opening, start = None, 0
    for number, line in enumerate([*lines, ""]):
        fence = _FENCE.match(line)
        if fence and not opening:
            opening, start = fence, number + 1
        elif opening and (number == len(lines) or (fence and fence[1].startswith(opening[1]) and not fence[2])):
            if opening[2].lower() in ("yaml", "yml", ""):
                yield start + 1, textwrap.dedent("\n".join(lines[start:number]))
            opening = None
