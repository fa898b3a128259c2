"""Result files, whatever a worker puts in them."""

import json

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from reconciler.config.guards.text import printable
from reconciler.process.launcher import RESULT_BYTES_MAX
from reconciler.store.reports import parse_report
from reconciler.tasks.model.report import Report

KEY = "AKIA" + "IOSFODNN7EXAMPLE"
TEXTS = st.text(max_size=8) | st.sampled_from(["ok", "\x1b[2J", "\ud800", f"key {KEY}", "a" * 5000])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXTS
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(TEXTS, SCALARS, max_size=2)
KEYS = st.sampled_from(["status", "summary", "tokens", "followups", "relay_hints", "attempt", "schedule_id", "other"])


@given(st.binary() | st.dictionaries(KEYS, VALUES, max_size=3).map(lambda written: json.dumps(written).encode()))
def test_any_bytes_give_a_report_that_is_safe_to_keep_and_show(data):
    report = parse_report(data)
    stored = msgspec.json.encode(report)
    assert msgspec.json.decode(stored, type=Report) == report
    assert KEY.encode() not in stored
    assert len(report.summary) <= 4000
    for text in (report.summary, report.malformed or "", *report.followups, *report.relay_hints):
        assert printable(text) == text


@given(
    st.sampled_from(["ok", "failed"]),
    st.text("고침 ab", min_size=1).map("x{}x".format),
    st.integers(0, 10**9),
    st.data(),
)
def test_a_result_as_saved_gives_the_clean_report(status, text, tokens, data):
    def one_of(*forms):
        return data.draw(st.sampled_from(forms))

    written = {
        "status": one_of(status, status.upper(), f" {status.title()}"),
        "summary": one_of(text, [text]),
        "tokens": one_of(tokens, str(tokens), float(tokens), f"{tokens:,}", f"{tokens:_}"),
        "followups": one_of("later", ["later"], [{"description": "later"}]),
        "relay_hints": one_of("blocked", ["blocked"], {"blocked": True, "needs_review": "false"}),
    }
    saved = json.dumps(written, indent=one_of(None, "\t"), ensure_ascii=one_of(True, False))
    saved = one_of(saved, f"```json\n{saved}\n```\n")
    report = parse_report(saved.replace("\n", one_of("\n", "\r\n")).encode(one_of("utf-8", "utf-8-sig")))
    clean = Report(
        status=status, summary=text, tokens=tokens, followups=("later",), relay_hints=("blocked",), sha256=""
    )
    assert replace(report, sha256="") == clean


def test_an_unknown_number_of_tokens_fails_no_work():
    report = parse_report(b'{"status": "ok", "tokens": "N/A"}')
    assert (report.status, report.tokens, report.malformed) == ("ok", None, None)


def test_past_the_limits_a_result_is_malformed():
    assert "limit" in parse_report(b" " * RESULT_BYTES_MAX + b"{}").malformed
    assert parse_report(b'{"other":' + b"[" * 500_000).malformed
