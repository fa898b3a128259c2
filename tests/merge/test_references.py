"""An agent's words close no issue that its task did not name, and mention nobody."""

import pytest

from reconciler.config.compiled import TaskFile
from reconciler.merge.model.jobs import Snapshot
from reconciler.merge.model.references import closing_only, mentioning_nobody, references_in
from reconciler.tasks.controllers.dispatch import Dispatch
from reconciler.tasks.model.report import Report
from tests.support.planner import task_spec


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fixes #1, and CLOSES: #12", "Fixes #1, and CLOSES: (#12)"),
        ("resolved other/app#1, fix GH-3", "resolved (other/app#1), fix (GH-3)"),
        ("Closes\nhttps://forge.example/o/r/issues/34.", "Closes\n(https://forge.example/o/r/issues/34)."),
        ("See #12; it prefixes #13", "See #12; it prefixes #13"),
    ],
)
def test_only_a_named_issue_is_closed(text, expected):
    assert closing_only(text, references_in("Mend #1")) == expected


def test_a_mention_is_defused_and_code_and_addresses_stay():
    assert mentioning_nobody("@all: `@cache`, a@example.org") == "\uff20all: `@cache`, a@example.org"


def test_a_pull_requests_commit_closes_only_what_its_task_file_names(planner):
    task_file = TaskFile(id="t", spec=task_spec("pr", title="Round prices"), text="This is #4.")
    planner.submit(Dispatch((task_file,), "a", queue=True))
    planner.end_attempt(report=Report(summary="Fixes #4 and fixes #5"))

    assert planner.job(Snapshot).work.text.proposed == "Round prices\n\nFixes #4 and fixes (#5)"


def test_the_title_that_a_commit_template_gets_mentions_nobody(planner):
    task_file = TaskFile(id="t", spec=task_spec("pr", title="Tell @all"), text="Tell them.")
    planner.submit(Dispatch((task_file,), "a", queue=True))
    planner.end_attempt()

    assert planner.job(Snapshot).work.text.title == "Tell \uff20all"
