"""Pipelines and settings as people really save them."""

from unicodedata import normalize

import pytest
from msgspec.structs import replace

from reconciler.config.validate import load_settings
from tests.config.samples import PIPELINE, PROMPT, edited, summary

SAME = {
    "BOM": "\ufeff" + PIPELINE,
    "CRLF": PIPELINE.replace("\n", "\r\n"),
    "CR": PIPELINE.replace("\n", "\r"),
    "document markers": f"---\n{PIPELINE}---\n",
    "version as text": edited("version: 1", 'version: "1.0"'),
    "letter case": edited("auto", "Auto", edited("radius: step", "radius: STEP")),
    "numeric id": edited('"2"', "2"),
    "underscores": edited("200000", "200_000"),
    "thousands": edited("200000", "200,000"),
    "one string for a list": edited("[draft]", "draft"),
    "one gate for a list": edited("  - {id: clean", "  {id: clean"),
    "no brackets": edited('["docs/**", "*.{md,txt}"]', "docs/**, *.{md,txt}", edited("[dev, script]", "dev, script")),
    "a command as a string": edited("[make, publish]", "make 'publish'"),
    "an empty key": PIPELINE + "    timeout_minutes:\n",
    "a comment": edited("200000", "200000 #tokens"),
    "a standard tag": edited('"2"', "!!str 2"),
    "merge keys": "x-a: &a {target_team: script, id: no}\nx-b: &b {target_team: dev}\n"
    + edited("target_team: script", "<<: [*a, *b]"),
}


@pytest.mark.parametrize("form", SAME)
def test_it_gives_the_clean_result(load, form):
    clean, saved = load(PIPELINE), load(SAME[form], "p.yml")
    assert saved.findings == ()
    assert replace(saved.compiled(), version="") == replace(clean.compiled(), version="")


def test_the_schema_decides_types(load):
    compiled = load(edited("[make, publish]", "[true, off, NO, 1.10, 22:30, 010, null]")).compiled()
    assert compiled.steps[1].spec.command == ("true", "off", "NO", "1.10", "22:30", "010", "null")


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("    depends_on", "\tdepends_on", 19, "tab"),
        ("    depends_on", "\xa0\xa0\xa0\xa0depends_on", 19, "no-break"),
        ("params:", "triggers:\n  - schedule: */5 * * * *\nparams:", 6, "needs quotes"),
        ("[make, publish]", "make && make publish", 20, "shell operator"),
        ("[make, publish]", "make 'publish", 20, "quote is not closed"),
        ("[make, publish]", "! grep -q x file", 20, "starts with !"),
        ("[make, publish]", "[echo, {{ run.id }}]", 20, "needs quotes"),
        ('"docs/**"', "\u201cdocs/**\u201d", 15, "curly quotes"),
        ('"docs/**"', '"docs\\intro"', 15, "backslash"),
        ("200000", "200.000", 2, "two ways"),
        ("200000", "200k", 2, "whole number"),
        (PROMPT, "task_desc: Fix: the form", 11, "quote a value"),
        (PROMPT, "task_desc: 이슈 #12 고치기", 11, "starts a comment"),
        ("schema_version", "```yaml\nschema_version", 1, "Markdown"),
        ("gates:", "---\ngates:", 7, "second YAML document"),
        ("next", "ne\x1bxt", 5, "control character"),
    ],
)
def test_what_is_ambiguous_gets_a_message_that_names_the_cause(load, old, new, line, cause):
    [finding] = load(edited(old, new)).findings
    assert cause in finding.message
    assert finding.line == line


def test_a_cut_off_value_is_noticed_after_korean_text(load):
    assert summary(load(PIPELINE + "    description: 배포 for #12\n")) == [(21, "comment")]


@pytest.mark.parametrize(("encoding", "line"), [("cp949", 13), ("utf-16", 1)])
def test_another_encoding_is_named(load, encoding, line):
    [finding] = load(PIPELINE.encode(encoding)).findings
    assert f"not UTF-8 text (line {line})" in finding.message


@pytest.mark.parametrize("forms", ["NFD NFD NFC", "NFC NFC NFD", "NFC NFD NFC"])
def test_a_template_is_found_however_its_name_is_composed(ws, load, forms):
    folder, name, written = forms.split()
    ws.write(f"pipelines/{normalize(folder, '양식')}/{normalize(name, '노트')}.md", "\ufeff써라\r\n")
    file = load(edited(PROMPT, f"task_file: {normalize(written, '양식/노트.md')}"))
    assert list(file.compiled().texts.values()) == ["써라\n"]


def test_a_pipeline_is_found_by_its_decomposed_file_name(ws, load):
    load("id: notes\n" + PIPELINE, normalize("NFD", "노트.yaml"))
    assert "draft" in ws.cli("graph", "노트").out


def test_settings_as_saved(ws):
    text = "\ufeffteams:\n  1: {agent: Claude, sandbox: off, env: KEY}\n  b:\nlimits: {daily_tokens: 2_000_000}\n"
    settings = load_settings(ws.write("reconciler.yaml", (text + "timezone: asia/seoul\n").replace("\n", "\r\n")))
    team = settings.teams["1"]
    assert (team.agent, team.sandbox, team.env, settings.teams["b"].slots) == ("claude", "off", ("KEY",), 1)
    assert (settings.limits.daily_tokens, settings.timezone) == (2_000_000, "Asia/Seoul")
