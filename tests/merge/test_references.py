"""An agent's words close no issue that its task did not name, and mention nobody."""

import pytest

from reconciler.merge.model.references import closing_only, mentioning_nobody, references_in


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
