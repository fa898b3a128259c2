import json

import pytest

from reconciler.store.reports import breaks_off, parse_report

WHOLE = json.dumps({"status": "ok", "summary": '끝 "\\', "tokens": 12, "a": [True, None, -1.5e3]}, ensure_ascii=False)


def test_every_beginning_of_a_report_is_half_written():
    data = b"\xef\xbb\xbf" + WHOLE.encode()

    assert [length for length in range(len(data) + 1) if not breaks_off(data[:length])] == [len(data)]


@pytest.mark.parametrize("data", [b"all done", b"no", b"{status: ok}", b'{"a": 1}}', b"\xff\xfe{"])
def test_what_can_never_become_json_is_not_half_written(data):
    assert not breaks_off(data)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [('```json\n{"status": "OK.", "tokens": "12,000"}\n```\n', 12_000), ('{"status": "done", "tokens": "N/A"}', None)],
)
def test_a_report_is_read_as_agents_write_it(text, tokens):
    report = parse_report(text.encode())

    assert (report.status, report.tokens, report.malformed) == ("ok", tokens, None)


def test_a_doubtful_number_of_tokens_is_not_guessed_at():
    assert "tokens" in parse_report(b'{"tokens": "1.5k"}').malformed
