"""What we write on a forge. Words that are not ours go into code, where they close no issue and mention nobody."""

import re
import textwrap
from functools import lru_cache

from reconciler.checks.model.wording import evidence_in_words, findings_in_words
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line, printable
from reconciler.merge.model.change import ChangeState
from reconciler.merge.model.pull_request import RoundReport
from reconciler.merge.model.references import closing_only
from reconciler.merge.model.work import harmless, named_issues
from reconciler.people.model.dealings import Question
from reconciler.tasks.model.task import TaskState, pull_request_of
from reconciler.tasks.model.view import TaskView, change_of

_QUOTED_CHARACTERS_MAX = 8000
_COLUMNS = 100
_BEGIN, _END = (
    "<!-- reconcile: from here on, this text is rewritten after each round -->",
    "<!-- reconcile: up to here -->",
)
_UNMARKED = re.compile(r"(?:Closes #\d+|### )(?s:.*)\nTask `[^`]+`, team `[^`]+`: .*")
"""A description as 0.2 wrote it."""
_STANDINGS: dict[str, str] = {
    TaskState.QUEUED: "It is queued.",
    TaskState.TAKEN: "A maintainer is finishing it by hand.",
    TaskState.DONE: "It is done.",
    TaskState.FAILED: "It has ended without being done.",
    TaskState.CANCELLED: "It was cancelled.",
    TaskState.ESCALATED: "It waits for a maintainer.",
    TaskState.QUARANTINED: "It waits for a maintainer.",
    ChangeState.AWAITING_APPROVAL: "Its change waits for a maintainer's approval.",
    ChangeState.AWAITING_DEPENDENCY: "Its change waits for the one that it was made on.",
    ChangeState.AWAITING_MERGE: "Its pull request waits for a review.",
    ChangeState.BLOCKED: "It is held up, and goes on by itself once that is put right.",
}


def _ticks(text: str, at_least: int) -> str:
    return "`" * max(at_least, *(len(run) + 1 for run in re.findall("`*", text)))


def fenced(text: str) -> str:
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _quoted(text: str) -> str:
    """Code is not wrapped on the page, so its lines are wrapped here."""
    text = printable(redact(text[:_QUOTED_CHARACTERS_MAX])).strip()
    wrapped = (
        textwrap.fill(line, _COLUMNS, break_long_words=False, break_on_hyphens=False) for line in text.split("\n")
    )
    return fenced("\n".join(wrapped))


@lru_cache(maxsize=1024)  # Each pass words every description that is still to be sent, and most lines recur.
def _span(text: str) -> str:
    line = one_line(redact(text), 300)
    return f"{_ticks(line, 1)} {line} {_ticks(line, 1)}"


def question_comment(question: Question) -> str:
    """The rest of a sentence whose subject is the agent."""
    asked = "\n".join([question.text, *(f"- {option}" for option in question.options)])
    return f"has a question:\n\n{_quoted(asked)}\n\nA maintainer's reply here is its answer."


def round_comment(report: RoundReport) -> str:
    if report.is_withheld:
        return "No agent can take that up now. It is kept, and whoever runs the agents has been told why."
    if report.is_overtaken:
        return "This was merged before the round had ended, so the work of that round is not part of it."
    if report.ending:
        return f"This round has ended, and nothing was pushed. {_STANDINGS[report.ending]}"
    if report.commit is None:
        answer = f"The agent's answer:\n\n{_quoted(report.said)}" if report.said else "The agent gave no answer."
        return f"This round changed nothing. {answer}"
    files = f", which changes {_span(', '.join(report.paths))}" if report.paths else ""
    return f"Pushed {report.commit}{files}." + (f" The agent says:\n\n{_quoted(report.said)}" if report.said else "")


def issue_comment(task: TaskView, *, is_reverted: bool) -> str:
    """Anybody may read it, so it gives no reason: those name the operator's files and commands."""
    opening = f"An agent has this issue as the task `{task.id}`."
    if task.state == TaskState.AWAITING_INPUT and task.round.question:
        return f"{opening} It {question_comment(task.round.question)}"
    standing = "Its change has been reverted." if is_reverted else _STANDINGS.get(task.state, "It is being worked on.")
    parts = [f"{opening} {standing}"]
    if (known := task.pull_request) and known.url:
        parts.append(f"Pull request ({known.state}): {known.url}")
    elif task.state == TaskState.DONE and task.commit:
        parts.append(f"Commit: {task.commit}")
    return "\n\n".join(parts)


def pull_request_title(task: TaskView) -> str:
    proposed = (task.round.report and task.round.report.commit_message) or ""
    return harmless(task, one_line(redact(proposed.strip().partition("\n")[0]), 200) or redact(task.title) or task.id)


def pull_request_body(task: TaskView, closes: int | None) -> str:
    """Our part of the description, between two hidden lines."""
    change, usage, summary = change_of(task), task.usage, pull_request_of(task).summary or task.summary
    warnings = [
        *([str(task.flag)] if task.flag else []),
        *change.caveats,
        *(f"the guard {name} was waived: {reason}" for name, reason in task.spec.waivers.items()),
        *(f"{widening.by} widened its scope to {', '.join(widening.paths)}" for widening in task.widenings),
    ]
    heading = "Summary" if task.reverts else "The agent's summary"
    estimated = "about " if usage.estimated else ""
    sections = [
        f"**Evidence:** {_span(evidence_in_words(change))}",
        _listing("Findings", findings_in_words(change)),
        *([f"### {heading}\n\n{_quoted(summary)}"] if summary else []),
        _listing("Checks that passed before the push", [passed.replace("`", "") for passed in task.passed]),
        _listing("Warnings", warnings),
        f"### Cost\n\n{estimated}{usage.tokens:,} tokens" + (f", {usage.dollars}" if usage.dollars else ""),
        f"Task `{task.id}`, team `{task.team}`: {change.diffstat}.",
    ]
    text = closing_only("\n\n".join(filter(None, sections)), named_issues(task))
    return "\n\n".join([_BEGIN, text, *([f"Closes #{closes}"] if closes else []), _END])


def with_our_part(description: str, ours: str) -> str:
    """The description with our part renewed. What people have written around that stays."""
    before, begin, rest = description.partition(_BEGIN)
    _, end, after = rest.rpartition(_END)
    if begin and end:
        return before + ours + after
    if unmarked := _UNMARKED.match(description):
        return ours + description[unmarked.end() :]
    return "\n\n".join(filter(None, (description.rstrip(), ours)))


def _listing(heading: str, items: list[str]) -> str:
    return "\n".join([f"### {heading}", "", *(f"- {_span(item)}" for item in items)]) if items else ""
