"""Finding earlier work, wherever the store keeps it by now."""

import shutil
import unicodedata

import pytest

from reconciler.store import ledger

TITLES = {
    "cart-1": "장바구니 합계 고치기",
    "cart-2": unicodedata.normalize("NFD", "결제 화면 Redesign"),
    "bad": "Break it",
}


def close_segment(ws, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "SEGMENT_BYTES", 1)
        ws.cli("pause")
        ws.cli("resume")
        ws.tick()


@pytest.fixture
def past(ws, monkeypatch):
    """Three tasks in a closed segment."""
    ws.configure(limits={"attempts_per_step": 1})
    ws.configure(
        teams={"dev": {"sandbox": "off", "command": ["sh", "-c", "[ $RECONCILE_TASK != bad ] || [ -e mended ]"]}}
    )
    for name, title in TITLES.items():
        ws.cli("dispatch", ws.task_file(name, f"# {title}"), "--team", "dev", "--allow-no-scope", "--wait", code=None)
    close_segment(ws, monkeypatch)


def found(ws, *words):
    return [item["id"] for item in ws.json("history", *words)["items"]]


def test_search_filters_and_pages(ws, past, clock):
    clock.advance(7200)
    ws.cli("pause")
    ws.cli("dispatch", ws.task_file("next", "# 합계 검사"), "--team", "dev", "--allow-no-scope", "--queue")

    assert found(ws) == ["next", "bad", "cart-2", "cart-1"]
    assert found(ws, "ART-") == ["cart-2", "cart-1"]
    assert found(ws, "합계") == found(ws, unicodedata.normalize("NFD", "합계")) == ["next", "cart-1"]
    assert found(ws, "redesign", "결제") == ["cart-2"]
    assert found(ws, ".*") == []
    assert found(ws, "--state", "failed") == ["bad"]
    assert found(ws, "--state", "live") == found(ws, "--since", "1h") == ["next"]
    assert len(found(ws, "--since", "2020-01-01")) == 4
    assert found(ws, "-n", 3, "--page", 2) == ["cart-1"]
    assert "장바구니 합계 고치기" in ws.cli("history", "cart-1").out
    assert "--page 2 shows the next" in ws.cli("history", "-n", 3).out


@pytest.mark.parametrize("words", [("--since", "soon"), ("--state", "fine"), ("--page", 0), ("-n", 0), ("x" * 999,)])
def test_what_cannot_be_searched_for_is_refused(ws, words):
    assert ws.cli("history", *words, code=1).err.startswith("error: ")


def test_a_retried_task_is_listed_once_as_it_stands_and_a_pruned_one_not_at_all(ws, past, monkeypatch):
    ws.write("mended", "")
    ws.cli("retry", "bad")
    ws.settle()
    for _ in range(2):
        assert [item["state"] for item in ws.json("history", "bad")["items"]] == ["done"]
        close_segment(ws, monkeypatch)
    ws.cli("gc", "--older-than", 0)
    assert found(ws) == []


def test_a_torn_or_missing_index_hides_nothing(ws, past):
    for bucket in (ws / "state/archive-index").iterdir():
        bucket.write_bytes(bucket.read_bytes()[:-9])
    assert found(ws, "합계") == ["cart-1"]
    shutil.rmtree(ws / "state/archive-index")
    assert found(ws) == ["bad", "cart-2", "cart-1"]
