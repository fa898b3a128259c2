"""What a person reads while a backlog is dispatched and followed."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from reconciler.config.backlog import entries_of
from tests.support.project import Project
from tests.support.workspace import step


def test_progress_is_timed_in_the_workspaces_zone_as_status_is(ws):
    ws.configure(timezone="Asia/Seoul")
    ws.pipeline(step("a"))
    before = datetime.now(ZoneInfo("Asia/Seoul"))
    hours = set(re.findall(r"(?m)^(\d\d):\d\d:\d\d ", ws.cli("run", "p", "--wait").out))
    assert hours
    assert hours <= {f"{before:%H}", f"{datetime.now(before.tzinfo):%H}"}


def test_audit_is_timed_in_the_workspaces_zone(ws):
    project = Project(ws)
    ws.configure(timezone="Asia/Seoul")
    project.run("echo x > src/b.txt")
    at = datetime.fromisoformat(ws.json("audit")["landings"][0]["at"])
    assert f"{at.astimezone(ZoneInfo('Asia/Seoul')):%Y-%m-%d %H:%M}" in ws.cli("audit").out


def test_the_notice_of_an_ending_gives_the_title(ws):
    Project(ws).run("echo x > src/b.txt")
    assert ws.notices("completion")[0]["text"].splitlines()[1] == "Task: Work on t"


def test_a_files_suffix_has_no_say_in_the_order(tmp_path):
    names = ["fix.md", "fix2.md", "fix10.md", "fix-it.md"]
    for name in names:
        (tmp_path / name).touch()
    assert [path.name for path in entries_of(tmp_path)] == names
