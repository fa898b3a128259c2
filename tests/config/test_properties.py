"""The parsers, against other implementations and against any input."""

import json
import shlex

import networkx
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from reconciler.config.document import Document
from reconciler.config.fields import Command, Positive
from reconciler.config.findings import Invalid
from reconciler.config.placeholders import fill, names_in
from reconciler.config.settings_file import SettingsFile
from reconciler.config.validate import load_settings
from tests.config.samples import PIPELINE

WORDS = st.text(max_size=8) | st.sampled_from(
    ["null", "~", "off", "1.10", "<<", "*a", "- a", "a: b", "a #1", "{{ x }}"]
)
VALUES = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3), max_leaves=8
)


@given(st.dictionaries(WORDS, VALUES, min_size=1, max_size=4), st.sampled_from([True, False, None]))
def test_what_pyyaml_writes_is_read_back(data, flow):
    shared = {"first": data, "alias": data}
    text = yaml.dump(shared, Dumper=yaml.CSafeDumper, default_flow_style=flow, allow_unicode=True)
    assert Document(text, "f").data == shared


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from("uvwxz")), min_size=3, max_size=3))
def test_merge_keys_agree_with_pyyaml(mappings):
    first, second, own = map(json.dumps, mappings)
    text = f"f: &f {first}\ns: &s {second}\nm: {{<<: [*f, *s], {own[1:]}"
    assert Document(text, "f").data == yaml.safe_load(text)


def assert_well_formed(findings, text):
    for finding in findings:
        assert finding.rule != "internal", text
        assert 1 <= finding.line <= len(text.splitlines()) + 2
        assert "\x1b" not in str(finding)


@settings(max_examples=80)
@given(st.integers(0, len(PIPELINE)), st.integers(0, 20), st.text("[]{}:,-&*!|>'\"#?%\t\n \x1ba", max_size=4))
def test_a_damaged_pipeline_gives_findings_or_a_pipeline(load, start, length, inserted):
    text = PIPELINE[:start] + inserted + PIPELINE[start + length :]
    file = load(text)
    assert_well_formed(file.findings, text)
    assert not file.valid or file.compiled().steps


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def with_values_replaced(original, data):
    copy = json.loads(json.dumps(original))
    found = list(places(copy))
    for index in data.draw(st.lists(st.integers(0, len(found) - 1), min_size=1, max_size=3)):
        holder, key = found[index]
        holder[key] = data.draw(st.none() | VALUES)
    return yaml.dump(copy, Dumper=yaml.CSafeDumper)


FULL = yaml.safe_load(PIPELINE) | {"triggers": [{"schedule": "@daily", "timezone": "UTC"}, {"event": "*.done"}]}
FULL["steps"][0] |= {
    "review": {"team": "dev", "rounds": 1},
    "verify": [["make"]],
    "inject_context": {"source": ["reconciler.yaml"]},
    "waive": {"password": "a fixture"},
}
FULL["steps"].append({"id": "t", "target_team": "dev", "task_file": "reconciler.yaml", "allow_no_scope": True})


@settings(max_examples=200)
@given(st.data())
def test_any_value_anywhere_in_a_pipeline_gives_findings_or_a_pipeline(load, data):
    text = with_values_replaced(FULL, data)
    file = load(text)
    assert_well_formed(file.findings, text)
    assert not file.valid or file.compiled().steps


@settings(max_examples=150)
@given(st.data())
def test_any_value_anywhere_in_the_settings_gives_findings_or_settings(ws, data):
    text = with_values_replaced(
        SettingsFile.model_validate({"teams": {"a": {"fallback": "b"}, "b": {}}}).model_dump(), data
    )
    try:
        assert load_settings(ws.write("reconciler.yaml", text)).teams
    except Invalid as invalid:
        assert_well_formed(invalid.findings, text)


STEP = st.integers(0, 5)


@given(st.sets(st.tuples(STEP, STEP), max_size=7), STEP, STEP)
def test_cycles_and_references_agree_with_networkx(load, edges, user, used):
    steps = [
        {"id": n, "target_team": "script", "run": ["a"], "depends_on": [b for a, b in edges if a == n]}
        for n in range(6)
    ]
    steps[user]["run"].append(f"{{{{ steps.{used}.summary }}}}")
    graph = networkx.DiGraph(edges)
    graph.add_nodes_from(range(6))
    rules = {finding.rule for finding in load(yaml.safe_load(PIPELINE) | {"steps": steps}).findings}
    if networkx.is_directed_acyclic_graph(graph):
        assert rules == (set() if used in networkx.descendants(graph, user) else {"placeholder"})
    else:
        assert "cycle" in rules


COMMAND, POSITIVE = TypeAdapter(Command), TypeAdapter(Positive)


@given(st.lists(st.text("a |&;$'\"\\*#한\t", max_size=5), max_size=4))
def test_a_quoted_command_line_gives_its_words(words):
    assert COMMAND.validate_python(shlex.join(["run", *words])) == ["run", *words]


@given(st.sampled_from(["&&", "|", ";", ">", "<", "`", "$(", "$HOME", "\n"]), st.sampled_from(["", " ", " 'x' "]))
def test_an_unquoted_shell_operator_is_refused(operator, gap):
    with pytest.raises(ValueError, match="shell operator"):
        COMMAND.validate_python(f"a{gap}{operator}{gap}b")


@given(st.integers(1, 10**15), st.sampled_from(["", ",", "_", " "]))
def test_grouped_digits_give_the_number(number, separator):
    assert POSITIVE.validate_python(f"{number:,}".replace(",", separator)) == number


@given(st.text("{} a.$"), st.sampled_from(["{{ run.id }}", "{{params.a}}", "\\1", ""]) | st.text())
def test_a_value_is_filled_in_once_and_other_braces_stay(text, value):
    template = f"{text} {{{{ params.a }}}} ${{{{ github.sha }}}}"
    assert names_in(template) == ("params.a",)
    assert fill(template, {"params.a": value, "run.id": "no"}) == f"{text} {value} ${{{{ github.sha }}}}"
