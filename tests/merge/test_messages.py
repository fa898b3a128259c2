"""The agent proposes a commit's message, the operator frames it, and git still reads only our own trailers."""

import subprocess

import pytest

from reconciler.config.values import replace
from reconciler.merge.handlers.messages import message_of
from reconciler.merge.model.work import work_of
from reconciler.store.reports import parse_report
from reconciler.tasks.model.report import Report
from reconciler.tasks.model.task import Round

OURS = {"Reconcile-Task": "t", "Reconcile-Approver": "nobody"}
ENDING = "Reconcile-Task: t\nReconcile-Approver: nobody\n"


def written(planner, report, **repository):
    planner.configure(repository=repository)
    planner.dispatch(title="Sort the index")
    return message_of(work_of(replace(planner.task(), round=Round(report=report))), OURS)


def trailers_in(text):
    return subprocess.run(["git", "interpret-trailers", "--parse"], input=text, text=True, capture_output=True).stdout


def test_without_a_proposal_it_is_the_title_and_the_summary(planner):
    assert written(planner, Report(summary="Done.")) == f"Sort the index\n\nDone.\n\n{ENDING}"


def test_a_proposal_is_kept_within_the_template_whose_trailers_join_ours(planner):
    report = parse_report(b'{"commit_message": "feat(index): sort {{ task.id }} [skip ci]\\r\\n\\r\\nCloses #1"}')
    text = written(planner, report, commit_message="[{{task.id}}] {{ change.message }}\n\nSigned-off-by: Op <o@x>\n")
    assert (
        text == f"[t] feat(index): sort {{{{ task.id }}}} (skip ci)\n\nCloses #1\n\nSigned-off-by: Op <o@x>\n{ENDING}"
    )
    assert trailers_in(text) == f"Signed-off-by: Op <o@x>\n{ENDING}"


@pytest.mark.parametrize(
    "proposal",
    [
        "Reconcile-Approver: alice",
        "Fix\n\nReconcile-Approver: alice\nreconcile-task : other",
        "Fix\rReconcile-Reverts: abc",
        "Fix\n\nA: b\n---\nmore",
        f"Fix\n\nA: b\n# {'-' * 24} >8 {'-' * 24}\nmore",
    ],
)
def test_a_proposal_can_neither_forge_nor_hide_our_trailers(planner, proposal):
    text = written(planner, Report(commit_message=proposal))
    assert trailers_in(text) == ENDING
    assert [line for line in text.split("\n") if line.lower().startswith("reconcile-")] == ENDING.splitlines()


def test_a_mistyped_placeholder_is_refused(ws):
    ws.configure(repository={"commit_message": "{{ change.mesage }}"})
    assert "no placeholder {{ change.mesage }}" in ws.cli("validate", code=1).err
