"""Whatever a person waits for: each command, page and MCP tool, in a small workspace and in a crowded one."""

import sys
import time
from functools import partial
from itertools import cycle
from typing import NamedTuple

import httpx

from tests.benchmarks.dashboard import repeat_the_past
from tests.benchmarks.measuring import RECONCILE, Figure, timed
from tests.mcp.test_tools import Session
from tests.support.dashboard import serve
from tests.support.project import Project
from tests.support.workspace import Workspace


class Sizes(NamedTuple):
    finished: int
    queued: int
    tests: int
    files: int
    log_lines: int
    repositories: int


SMALL = Sizes(finished=10, queued=5, tests=10, files=3, log_lines=100, repositories=1)
CROWDED = Sizes(finished=100_000, queued=2000, tests=50_000, files=20_000, log_lines=1_600_000, repositories=5)
"""Its log has 100 MB."""

_TOKEN = "only-for-measuring"
_REPORT = """import sys
cases = (f'<testcase classname="tests.test_{n // 50}" name="test_{n}" time="0.01"/>' for n in range(int(sys.argv[1])))
open("report.log", "w").write(f"<testsuite>{''.join(cases)}</testsuite>")"""
_WIDE = """import os, sys
for n in range(int(sys.argv[1])):
    os.makedirs(f"src/wide/{n // 100}", exist_ok=True)
    open(f"src/wide/{n // 100}/{n}.py", "w").write(f"def value_{n}():\\n    return {n}\\n")"""
COMMANDS = (
    *("tick", "--dry-run", "status", "status --json", "digest", "inbox", "history", "stats", "audit", "list"),
    *("validate", "show wide", "show model", "show next-3", "diff wide", "diff model", "scope-check wide", "logs loud"),
    *("logs wide --checks", "promise list", "gc --dry-run", "doctor", "pause", "resume", "edit next-3 --priority high"),
    "cancel next-4",
)
PAGES = (
    *("/", "/activity", "/history", "/stats", "/tokens", "/permissions", "/plan", "/new", "/find?q=wide"),
    *("/tasks/wide", "/tasks/wide/change", "/tasks/wide/diff", "/tasks/loud", "/tasks/next-3"),
)
TOOLS = (("status", {}), ("plan", {}), ("promises", {}), ("show", {"id": "wide"}), ("diff", {"id": "wide"}))
TOOLS += (("logs", {"id": "loud"}),)


def build(folder, sizes):
    """`model` has landed, `wide` waits for approval, `loud` has a long log, and `next-0` holds the others' one slot."""
    project = Project(Workspace(folder / "workspace"))
    ws, script = project.ws, project.out / "wide.py"
    script.write_text(_WIDE)
    project.team("busy", "sleep 7200", slots=1)
    checks = {"verify": [[sys.executable, "-c", _REPORT, str(sizes.tests)]], "tests": {"reports": ["report.log"]}}
    ws.configure(repository=checks, limits={"task_tokens": 100})
    further = [f"further-{number}" for number in range(1, sizes.repositories)]
    for name in further:
        project.git("clone", "-q", ".", project.out / name)
        ws.configure(repositories={name: {"path": str(project.out / name), "branch": "main", **checks}})
    project.run("echo new >src/new.txt", name="model")
    repeat_the_past(ws, sizes.finished)
    project.run(f"{sys.executable} {script} {sizes.files}", "manual", name="wide")
    line = "tests/unit/test_module_%g.py::test_the_case PASSED      [ 50%%]"
    project.run(f"seq -f '{line}' {sizes.log_lines}; echo new >src/loud.txt", name="loud")
    (tickets := project.out / "tickets").mkdir()
    places = cycle([{}, *({"repository": name} for name in further)])
    for name in (f"next-{number}" for number in range(sizes.queued)):
        ticket = project.task_file(name, "true", scope={"paths": [f"src/{name}/**"]}, team="busy", **next(places))
        ticket.rename(tickets / ticket.name)
    ws.cli("dispatch", tickets)
    return ws


def _seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def waits_in(ws):
    """The seconds that each takes. A page or a tool is timed the first time that it is asked for."""
    found = {words: timed([RECONCILE, *words.split()], ws.root, code=None).seconds for words in COMMANDS}
    link = serve(ws, RECONCILE_WEB_TOKEN=_TOKEN)
    headers = {"Authorization": f"Bearer {_TOKEN}"}
    with httpx.Client(base_url=link, headers=headers, trust_env=False, follow_redirects=True, timeout=600) as http:
        found |= {f"page {path}": _seconds(lambda path=path: http.get(path).raise_for_status()) for path in PAGES}
    session = Session(ws)
    return found | {f"MCP {tool}": _seconds(partial(session.call, tool, **arguments)) for tool, arguments in TOOLS}


def crowded(new_folder):
    def measured(sizes):
        ws = build(new_folder(), sizes)
        try:
            return waits_in(ws)
        finally:
            ws.end_processes()

    small = measured(SMALL)
    for name, seconds in measured(CROWDED).items():
        yield Figure(f"Crowded, {name}", seconds, "s", 1, f"{seconds / small[name]:.1f}x the small workspace's")
