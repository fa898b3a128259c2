import unicodedata
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import one_line, printable

HOSTILE = st.text(st.sampled_from("\x1b[]\x07\x9b\r\n\x08;0m\\\u202e\udc80") | st.characters())


@given(HOSTILE)
def test_printable_text_cannot_drive_a_terminal(text):
    shown = printable(text)
    assert {c for c in shown if unicodedata.category(c) in ("Cc", "Cs") or c == "\u202e"} <= {"\n", "\t"}
    assert printable(shown) == shown


def test_printable_keeps_the_words():
    assert printable("\x1b[31m빨강\x1b[0m \x1b]0;title\x07👩\u200d💻\r\n") == "빨강 👩\u200d💻\n"


@given(HOSTILE, st.integers(1, 30))
def test_one_line_is_one_short_line(text, limit):
    line = one_line(text, limit)
    assert len(line) <= limit
    assert len(line.splitlines()) <= 1


@given(st.text("aZ0._-/\\\n\0 @한", max_size=4))
def test_an_accepted_id_is_one_plain_file_name(text):
    if id_problem(text) is None:
        assert PurePath(text).parts == (text,)
        assert text.isascii()
        assert text.isprintable()
        assert text[0] not in ".-"


@pytest.mark.parametrize("text", ["", "..", "a..b", "a/b", "-a", "a\n", "한글", "a" * 216])
def test_bad_ids_are_refused(text):
    assert id_problem(text)


@pytest.mark.parametrize("text", ["7", "a.b_c-D", "a" * 215])
def test_good_ids_are_accepted(text):
    assert id_problem(text) is None
