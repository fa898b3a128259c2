import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.config.findings import Invalid
from reconciler.config.limits import PROMPT_BYTES_MAX
from reconciler.config.settings_file import SettingsFile, freeze_settings
from reconciler.config.task_file import parse_task

SETTINGS = freeze_settings(SettingsFile.model_validate({"teams": {"dev": {"command": ["cat"]}}}))
TERMS = "task_id: 42\ntoken_budget: 50_000\nallowed_resources:\n  paths: src/**\n"
BODY = "# 로그인 고치기\n\nFix the form."
INDENTED = "".join(f"  {line}\n" for line in ["```yaml", *TERMS.splitlines(), "```"])


def read(text, **options):
    return parse_task(text, "task.md", "dev", SETTINGS, **options)


def errors(text, **options):
    with pytest.raises(Invalid) as raised:
        read(text, **options)
    return [(finding.line, finding.rule) for finding in raised.value.findings]


FORMS = {
    "front matter": f"---\n{TERMS}---\n{BODY}",
    "BOM and CRLF": f"\ufeff---\n{TERMS}---\n{BODY}".replace("\n", "\r\n"),
    "blank lines above": f"\n\n--- \n{TERMS}...\n{BODY}",
    "the author's keys": f"---\ntitle: x\ntags: [a]\n{TERMS}---\n{BODY}",
    "a title above front matter": f"# 로그인 고치기\n\n---\n{TERMS}---\nFix the form.",
    "a title above a block": f"{BODY}\n\n```yaml\n{TERMS}```\n",
    "a block with markers": f"{BODY}\n~~~YML\n---\n{TERMS}---\n~~~\n",
    "a block with no language": f"{BODY}\n```\n{TERMS}```",
    "a block in a list": f"{BODY}\n- Scope:\n{INDENTED}",
    "a block left open": f"{BODY}\n```yaml\n{TERMS}",
    "other blocks": f"{BODY}\n```x``` is code\n```yaml\n{{{{ broken\n```\n```yaml\n{TERMS}```",
    "front matter of another tool": f"---\ntitle: Fix: it\n---\n```yaml\n{TERMS}```\n{BODY}",
    "both places": f"---\ntask_id: 42\n---\n{BODY}\n```yaml\n{TERMS}```",
}


@pytest.mark.parametrize("form", FORMS)
def test_terms_are_found(form):
    task, warnings = read(FORMS[form])
    assert (task.id, task.token_budget, task.spec.scope.paths, warnings) == ("42", 50_000, ("src/**",), [])
    assert task.spec.title == {"the author's keys": "x", "front matter of another tool": "Fix: it"}.get(
        form, "로그인 고치기"
    )
    assert "Fix the form." in task.text


def test_front_matter_is_left_out_of_the_prompt_and_prose_between_rules_is_not():
    assert read(FORMS["front matter"])[0].text == BODY
    assert "Read this first" in read("---\nRead this first\n---\nThen work.", allow_no_scope=True)[0].text


def test_an_example_inside_another_block_is_no_scope():
    assert errors(f"{BODY}\n````markdown\n```yaml\n{TERMS}```\n````") == [(1, "allowed_resources")]


def test_each_error_has_its_own_line():
    text = "---\ntoken_budget: 0\n---\nWork.\n```yaml\nallowed_resources:\n  paths: /etc\n```\npassword=" + "hunter2"
    assert errors(text) == [(2, "token_budget"), (7, "paths"), (9, "secret")]


def test_two_different_scopes_are_refused():
    assert errors(f"---\n{TERMS}---\nWork.\n```yaml\nallowed_resources: {{paths: '**'}}\n```") == [(9, "duplicate_key")]


@pytest.mark.parametrize(
    ("key", "hint"), [("forbidden_paths", "indent"), ("Verify", "'verify'"), ("timeout-minutes", "'timeout_minutes'")]
)
def test_a_key_that_looks_meant_for_us_gets_a_warning(key, hint):
    [warning] = read(f"---\n{TERMS}{key}: x\n---\n{BODY}")[1]
    assert warning.line == 6
    assert hint in warning.message


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (f"---\n{TERMS}---\n", "prompt"),
        (f"---\n{TERMS}\tx: y\n---\n{BODY}", "yaml"),
        ("a" * (PROMPT_BYTES_MAX + 1), "file"),
        ("a\0b\0", "file"),
        (f"```\n{TERMS}```\n" * 11, "limit"),
    ],
    ids=["no text", "broken terms", "too large", "NUL", "too many blocks"],
)
def test_refusals(text, rule):
    assert [found for _, found in errors(text)] == [rule]


PIECES = ["---\n", "```yaml\n", "```\n", TERMS, "# T\n", "\n", "  ", "verify: x\n", "review:\n", "- a\n", "\ud800"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=12).map("".join))
def test_any_text_gives_a_task_with_the_written_scope_or_findings_within_it(text):
    try:
        assert read(text)[0].spec.scope.paths[0].startswith("src/**")
    except Invalid as invalid:
        lines = [finding.line for finding in invalid.findings]
        assert 1 <= min(lines) <= max(lines) <= len(text.splitlines()) + 2


@given(st.text(st.characters(exclude_characters="\0\r`~", exclude_categories=["Cs"])))
def test_the_prompt_is_the_text_as_written(text):
    assert read(f"---\n{TERMS}---\nWork {text}")[0].text == f"Work {text}".strip()
