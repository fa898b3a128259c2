"""The text of a commit: the agent's words, within the operator's template, above our trailers."""

import re

from reconciler.config.commit_template import render
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line, printable
from reconciler.merge.model.work import Work

_SUBJECT_MAX = 200
# `audit` and the search for landed work go by lines that start with our keys. Git takes `---` and the scissors line
# for the end of a message, and would not see the trailers below them.
_OURS_OR_AN_END = re.compile(r"(?im)^(?=[ \t]*+(?:reconcile-[\w-]++[ \t]*+:|---|\S -{24} >8 ))")
_SKIPS_CI = re.compile(r"(?i)\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]")
_TRAILER = re.compile(r"[\w-]+: .+")


def message(text: str, trailers: dict[str, str], operators_trailers: str = "") -> str:
    """None of the text's lines can pass for one of our trailers, or hide them."""
    subject, _, body = printable(redact(text)).strip().partition("\n")
    above = "\n\n".join(filter(None, (one_line(subject, _SUBJECT_MAX), body.strip())))
    above = _OURS_OR_AN_END.sub("> ", f"{above}\n\n{operators_trailers}\n" if operators_trailers else f"{above}\n\n")
    return above + "".join(f"{key}: {one_line(value, 300)}\n" for key, value in trailers.items())


def message_of(work: Work, trailers: dict[str, str]) -> str:
    title = work.text.title
    # Whether the forge checks a commit is the operator's choice, so only the template can turn that off.
    proposed = _SKIPS_CI.sub(r"(\1)", work.text.proposed)
    subject, _, body = proposed.partition("\n")
    values = {
        "change.message": proposed,
        "change.subject": subject,
        "change.body": body.strip(),
        "task.id": work.id,
        "task.title": _SKIPS_CI.sub(r"(\1)", title),
    }
    # Git reads trailers from the last paragraph alone, so a `Signed-off-by` of the template has to join ours.
    template = work.terms.commit_message
    text, _, ending = template.rpartition("\n\n")
    if not text or "change." in ending or not all(map(_TRAILER.fullmatch, ending.split("\n"))):
        text, ending = template, ""
    return message(render(text, values).strip() or title, trailers, render(ending, values))
