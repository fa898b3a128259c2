"""What we write on a forge. Words that are not ours go into code, where they close no issue and mention nobody."""

import re
import textwrap

from reconciler.checks.model.evidence import failure_with_targets_tests, flakiness
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line, printable
from reconciler.merge.model.change import ChangeState
from reconciler.tasks.model.task import TaskState, TaskView, change_of

_QUOTED_CHARACTERS_MAX = 8000
_COLUMNS = 100
_STANDINGS: dict[str, str] = {
    TaskState.QUEUED: "It is queued.",
    TaskState.TAKEN: "A maintainer is finishing it by hand.",
    TaskState.DONE: "It is done.",
    TaskState.FAILED: "It has ended without being done.",
    TaskState.CANCELLED: "It was cancelled.",
    TaskState.ESCALATED: "It waits for a maintainer.",
    TaskState.QUARANTINED: "It waits for a maintainer.",
    ChangeState.AWAITING_APPROVAL: "Its change waits for a maintainer's approval.",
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


def _span(text: str) -> str:
    line = one_line(redact(text), 300)
    return f"{_ticks(line, 1)} {line} {_ticks(line, 1)}"


def issue_comment(task: TaskView) -> str:
    """Anybody may read it, so it gives no reason: those name the operator's files and commands."""
    opening = f"An agent has this issue as the task `{task.id}`."
    if task.state == TaskState.AWAITING_INPUT and task.round.question:
        asked = "\n".join([task.round.question.text, *(f"- {option}" for option in task.round.question.options)])
        return f"{opening} It has a question:\n\n{_quoted(asked)}\n\nA maintainer's reply here is its answer."
    parts = [f"{opening} {_STANDINGS.get(task.state, 'It is being worked on.')}"]
    if (known := task.pull_request) and known.url:
        parts.append(f"Pull request ({known.state}): {known.url}")
    elif task.state == TaskState.DONE and task.commit:
        parts.append(f"Commit: {task.commit}")
    return "\n\n".join(parts)


def pull_request_title(task: TaskView) -> str:
    proposed = (task.round.report and task.round.report.commit_message) or ""
    return one_line(redact(proposed.strip().partition("\n")[0]), 200) or redact(task.title) or task.id


def pull_request_body(task: TaskView, closes: int | None) -> str:
    change, usage = change_of(task), task.usage
    graded = failure_with_targets_tests(change.checks)
    warnings = [
        *([str(task.flag)] if task.flag else []),
        *filter(None, [flakiness(change.checks)]),
        *([f"it fails with the target's own tests: {graded.failure}"] if graded else []),
        *(f"the guard {name} was waived: {reason}" for name, reason in task.spec.waivers.items()),
        *(f"{widening.by} widened its scope to {', '.join(widening.paths)}" for widening in task.widenings),
        *([] if change.requires.verify else ["no check was run, since no verify command is set"]),
    ]
    estimated = "about " if usage.estimated else ""
    sections = [
        *([f"Closes #{closes}"] if closes else []),
        *(
            [f"### The agent's summary\n\n{_quoted(task.round.report.summary)}"]
            if task.round.report and task.round.report.summary
            else []
        ),
        _listing("Checks that passed", [passed.replace("`", "") for passed in task.passed]),
        _listing("Warnings", warnings),
        f"### Cost\n\n{estimated}{usage.tokens:,} tokens" + (f", {usage.dollars}" if usage.dollars else ""),
        f"Task `{task.id}`, team `{task.team}`: {change.diffstat}.",
    ]
    return "\n\n".join(filter(None, sections))


def _listing(heading: str, items: list[str]) -> str:
    return "\n".join([f"### {heading}", "", *(f"- {_span(item)}" for item in items)]) if items else ""
