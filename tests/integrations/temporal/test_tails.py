import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.integrations.temporal.logs import LogTail, Scrubber, copy_tail
from reconciler.integrations.temporal.messages import without_credentials
from reconciler.integrations.temporal.spool import Copied

SECRET = "opensesame"
TEXT = st.lists(st.sampled_from(["a", "한글", "\n", " ", "long " * 8, SECRET]), max_size=60).map("".join)


@given(TEXT, st.lists(st.tuples(st.integers(1, 90), st.integers(0, 2))))
def test_the_copy_ends_up_whole_however_writes_and_heartbeats_fall(text, turns):
    """Writes may cut a character or a secret in two, and a heartbeat may be missed or taken twice."""
    with tempfile.TemporaryDirectory() as folder:
        log, copy, data = Path(folder, "log"), Path(folder, "copy"), text.encode()
        tail, copied, written = LogTail(log, Scrubber({"MY_TOKEN": SECRET}, ()), 1 << 20), Copied(), 0
        for size, times in turns:
            log.write_bytes(data[: (written := written + size)])
            tail.read(to_the_end=False)
            assert SECRET not in tail.tail(32).text
            before = copied
            for _ in range(times):
                copied = copy_tail(copy, before, tail.tail(32), "w")
        log.write_bytes(data)
        tail.read(to_the_end=True)
        copy_tail(copy, copied, tail.tail(), "w")

        assert (copy.read_text() if text else "") == text.replace(SECRET, "[redacted]")


def test_what_no_tail_has_carried_is_marked(tmp_path):
    tail = LogTail(tmp_path / "log", Scrubber({}, ()), 8)
    (tmp_path / "log").write_text("one\ntwo\nthree\nfour\n")
    tail.read(to_the_end=True)

    copy_tail(tmp_path / "copy", Copied(), tail.tail(), "w")

    assert (tmp_path / "copy").read_text() == "[14 bytes are only in the log on worker w]\nfour\n"


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://me:p@ss@example.com/a@b.git", "https://example.com/a@b.git"),
        ("https://token@example.com/r.git", "https://example.com/r.git"),
        ("ssh://git:pass@example.com:22/r.git", "ssh://git@example.com:22/r.git"),
        ("ssh://git@example.com:22/r.git", "ssh://git@example.com:22/r.git"),
        ("git@example.com:r.git", "git@example.com:r.git"),
        ("/srv/r.git", "/srv/r.git"),
    ],
)
def test_a_remotes_url_travels_without_its_credentials(url, sent):
    assert without_credentials(url) == sent
