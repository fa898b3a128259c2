"""How long the dashboard's pages take, with a 200-step run and the files and ledger of 100,000 finished tasks."""

import re
import statistics
import time
import zlib

import httpx
from msgspec.structs import replace

from reconciler.engine.reconciler import Reconciler
from reconciler.store.entries import decode_entry, encode_entry
from reconciler.store.ledger import SEGMENT_BYTES
from tests.benchmarks.measuring import Figure
from tests.support.dashboard import serve
from tests.support.workspace import Workspace, step

_TASKS = 100_000
_COMMIT_NUMBER = re.compile(rb'("(?:commit|created_commit|entered)":)(\d+)')


def _repeat_the_past(ws):
    """Make it as if the task `model` had been done again and again, under other ids."""
    lines = (ws / "state/ledger.jsonl").read_bytes().splitlines()
    bodies = [line.rpartition(b',"crc"')[0] for line in lines]
    files = [
        (path, path.read_bytes())
        for path in (*ws.root.glob("state/archive/*/model.*"), ws / "memory/events/model.done")
    ]
    segment, first = bytearray(), 1
    for number in range(_TASKS):
        name, offset = f"old-{number}", number * len(lines)

        def renamed(data, name=name, offset=offset):
            moved = _COMMIT_NUMBER.sub(lambda match: b"%b%d" % (match[1], int(match[2]) + offset), data)
            return moved.replace(b"model", name.encode())

        for path, data in files:
            path.with_name(path.name.replace("model", name)).write_bytes(renamed(data.replace(b'": ', b'":')))
        for body in map(renamed, bodies):
            segment += b'%b,"crc":"%08x"}\n' % (body, zlib.crc32(body))
        if len(segment) > SEGMENT_BYTES or number == _TASKS - 1:
            ws.write(f"state/ledger/{first:012}.jsonl", bytes(segment))
            segment, first = bytearray(), offset + len(lines)
    with Reconciler(ws.root) as reconciler:
        opening = replace(decode_entry(lines[0]), commit=first, opening=True, actions=(), retired=())
        ws.write("state/ledger.jsonl", encode_entry(replace(opening, records=tuple(reconciler.look().records))))


def _milliseconds(http, path):
    began = time.perf_counter()
    http.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def dashboard(scratch):
    ws = Workspace(scratch())
    ws.configure(teams={"dev": {"command": ["true"]}})
    ws.cli("dispatch", ws.task_file("model"), "--team", "dev", "--allow-no-scope", "--wait")
    _repeat_the_past(ws)
    ws.pipeline(*(step(f"s{n}", "sleep 600" if n > 100 else "true", depends_on=[f"s{n // 3}"][:n]) for n in range(200)))
    try:
        ws.cli("run", "p")
        ws.tick_until(lambda: ws.state("p-1.s101") == "running")
        link = serve(ws, RECONCILE_WEB_TOKEN="measuring")
        with httpx.Client(base_url=link, headers={"Authorization": "Bearer measuring"}, trust_env=False) as http:
            began = time.perf_counter()
            while "still reading" in http.get("/permissions").text:
                pass
            yield Figure("dashboard, all incidents read, once", time.perf_counter() - began, "s")
            for path in ("/", "/runs/p-1", "/tasks/old-50000", "/activity", "/permissions", "/tokens", "/plan"):
                first, *later = (_milliseconds(http, path) for _ in range(21))
                yield Figure(f"dashboard {path}", statistics.median(later), "ms", detail=f"first: {first:.0f} ms")
    finally:
        ws.end_processes()
