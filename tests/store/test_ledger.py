import json
import zlib

import pytest

from reconciler.store import ledger
from tests.support.workspace import step


@pytest.fixture
def waiting(ws):
    """One finished run, and one that waits for a person."""
    ws.pipeline(step("a"), gates=[{"id": "ok", "approval": "each_run"}])
    ws.cli("run", "p")
    ws.cli("approve", "p-1.ok")
    ws.settle()
    ws.cli("run", "p")
    return ws


def ledger_of(ws):
    return ws / "state/ledger.jsonl"


def test_each_line_is_json_with_the_next_commit_number(waiting):
    commits = [json.loads(line)["commit"] for line in waiting.lines("state/ledger.jsonl")]

    assert commits == list(range(1, len(commits) + 1))


@pytest.mark.parametrize(
    "tail", [b'{"format":1,"commit":9', b"\0" * 4096, b'{"format":1,"commit":99,"crc":"00000000"}\n']
)
def test_a_torn_last_line_is_cut_off_and_kept_aside(waiting, tail):
    whole = ledger_of(waiting).read_bytes()
    ledger_of(waiting).write_bytes(whole + tail)
    assert waiting.state("p-2.ok") == "awaiting_approval"

    waiting.tick()

    assert ledger_of(waiting).read_bytes() == whole
    assert [path.read_bytes() for path in (waiting / "state/quarantine").iterdir()] == [tail]


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: [*lines[:2], lines[2].replace(b'"at"', b'"At"'), *lines[3:]],
        lambda lines: [*lines[:2], *lines[3:]],
    ],
    ids=["changed", "missing"],
)
def test_damage_elsewhere_is_reported_with_its_line_and_nothing_is_written(waiting, damage):
    ledger_of(waiting).write_bytes(b"".join(damage(ledger_of(waiting).read_bytes().splitlines(keepends=True))))
    before = ledger_of(waiting).read_bytes()

    assert "ledger.jsonl:3: the ledger is damaged" in waiting.cli(code=1).err
    assert ledger_of(waiting).read_bytes() == before


def test_a_missing_ledger_is_not_taken_for_a_new_workspace(waiting):
    ledger_of(waiting).unlink()

    assert "ledger.jsonl is missing" in waiting.cli("run", "p", code=1).err


def test_a_newer_format_is_refused(waiting):
    body = b'{"format":4,"commit":99,"at":0'
    with ledger_of(waiting).open("ab") as file:
        file.write(b'%b,"crc":"%08x"}\n' % (body, zlib.crc32(body)))

    assert "format 4" in waiting.cli("status", code=1).err


@pytest.mark.parametrize("name", ["state/runs/p-2.json", "state/archive/tasks/p-1.a.json"])
@pytest.mark.parametrize("content", [None, b"", b'{"format": 1, "kind": "ru'])
def test_a_records_own_file_is_rebuilt(waiting, name, content):
    whole = (waiting / name).read_bytes()
    (waiting / name).unlink() if content is None else (waiting / name).write_bytes(content)

    waiting.tick()

    assert (waiting / name).read_bytes() == whole


def test_editing_a_records_own_file_changes_nothing(waiting):
    path = waiting / "state/runs/p-2.json"
    path.write_text(path.read_text().replace('"running"', '"succeeded"'))

    waiting.tick()

    assert waiting.state("p-2") == waiting.read_json("state/runs/p-2.json")["state"] == "running"


def test_work_goes_on_across_segments_and_the_past_stays_readable(waiting, monkeypatch):
    monkeypatch.setattr(ledger, "SEGMENT_BYTES", -1_000_000)
    waiting.cli("approve", "p-2.ok")
    waiting.settle()

    assert len(list((waiting / "state/ledger").iterdir())) > 3
    assert len(waiting.lines("state/ledger.jsonl")) == 1
    assert [run["state"] for run in waiting.json("status", "--all")["runs"]] == ["succeeded"] * 2
    assert len(waiting.notices("completion")) == 2
    (waiting / "state/archive/tasks/p-1.a.json").write_text("{")
    assert waiting.state("p-1.a") == "done"
