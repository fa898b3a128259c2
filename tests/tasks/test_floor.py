"""The operator's floor holds, whatever a task says."""

import pytest

from reconciler.config.findings import Invalid
from reconciler.config.task_file import parse_task
from reconciler.config.validate import load_pipeline, load_settings
from reconciler.merge.model.jobs import Land, TargetMoved
from reconciler.people.controllers.decisions import Cancel
from reconciler.tasks.controllers.retry import Retry


def test_required_verify_runs_first_and_also_for_a_task_that_wants_no_check(planner):
    planner.configure(repository={"required_verify": [["make", "lint"]], "verify": [["make", "test"]]})
    planner.dispatch(verify=(), replace_verify=True)
    planner.work()
    planner.dispatch("usual")
    assert planner.task("usual").verify_commands == (("make", "lint"), ("make", "test"))
    planner.integrate()
    assert (planner.state(), planner.task().verify_commands) == ("verifying", (("make", "lint"),))


def test_a_change_that_lands_unchecked_says_so(planner):
    planner.dispatch()
    planner.work()
    planner.end_job(Land, TargetMoved(commit="t-commit"))
    assert "no check was run" in str(planner.task().reason)


def test_a_retry_does_not_keep_a_policy_that_is_forbidden_by_now(planner):
    planner.dispatch("first")
    planner.dispatch(policy="auto", after=("first",))
    planner.submit(Cancel("t"))
    planner.configure(repository={"allowed_merge_policies": ["manual"], "merge_policy": "manual"})
    assert "allowed_merge_policies was" in planner.submit(Retry("t"))
    assert planner.task().spec.scope.merge_policy == "manual"


def test_task_files_and_steps_get_the_default_policy_and_cannot_name_a_forbidden_one(ws):
    ws.configure(teams={"dev": {"command": ["cat"]}}, repository={"allowed_merge_policies": ["auto", "manual"]})
    settings = load_settings(ws / "reconciler.yaml")
    text = "---\nallowed_resources: {paths: [a], merge_policy: %s}\n---\nWork."
    assert parse_task(text % "", "t.md", "dev", settings)[0].spec.scope.merge_policy == "manual"
    with pytest.raises(Invalid, match=r"not in repository\.allowed_merge_policies"):
        parse_task(text % "tiered", "t.md", "dev", settings)

    def load(**scope):
        step = {"id": "a", "target_team": "dev", "task_desc": "Work.", "allowed_resources": {"paths": ["a"], **scope}}
        return load_pipeline(ws.root, ws.pipeline(step), settings)

    assert load().compiled().steps[0].spec.scope.merge_policy == "manual"
    assert [finding.rule for finding in load(merge_policy="none").findings] == ["merge_policy"]


def test_a_file_that_was_validated_before_the_floor_rose_is_held_to_it(planner):
    planner.configure(repository={"allowed_merge_policies": ["manual"], "merge_policy": "manual"})
    planner.dispatch(policy="auto")
    assert planner.task().spec.scope.merge_policy == "manual"


def test_the_default_scope_keeps_to_the_floor(ws):
    default = {"paths": ["a"], "merge_policy": "auto"}
    ws.configure(repository={"allowed_merge_policies": ["manual"], "default_resources": default})
    assert "auto is not in allowed_merge_policies" in ws.cli("validate", code=1).err
