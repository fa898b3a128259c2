"""The reference names every key and rule, and its examples are valid."""

import re

import pytest

from reconciler.config.guards.injection_rules import RULES
from reconciler.config.guards.secrets import SECRET_RULES
from reconciler.config.pipeline import Gate, Pipeline, Step
from reconciler.config.task_file import TaskTerms, parse_task
from reconciler.config.validate import load_pipeline, load_settings
from reconciler.config.work_keys import AllowedResources
from tests.support.outside_data import CHECKOUT


def page(name):
    return (CHECKOUT / "docs" / name).read_text(encoding="utf-8")


def example(name, language):
    return re.search(f"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def test_the_examples_are_valid(ws):
    ws.configure(teams={"dev1": {"command": ["cat"]}})
    settings = load_settings(ws / "reconciler.yaml")
    assert (
        load_pipeline(ws.root, ws.write("pipelines/notes.yaml", example("pipelines.md", "yaml")), settings).findings
        == ()
    )
    task, warnings = parse_task(example("tasks.md", "markdown"), "t.md", "dev1", settings)
    assert (task.id, warnings) == ("fix-login", [])


@pytest.mark.parametrize("model", [Pipeline, Step, Gate, TaskTerms, AllowedResources])
def test_every_key_is_described(model):
    reference = page("tasks.md") + page("pipelines.md")
    assert [key for key in model.model_fields if f"`{key}" not in reference] == []


def test_every_rule_of_a_guard_is_described():
    assert [rule for rule in (*RULES, *SECRET_RULES) if f"`{rule}`" not in page("input.md")] == []
