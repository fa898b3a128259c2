"""How long `history` and the dashboard's pages take, with 100,000 finished tasks and a 200-step run."""

import statistics
import time

import httpx

from reconciler.config.values import replace
from reconciler.core.mutation import Mutation
from reconciler.engine.reconciler import Reconciler
from reconciler.tasks.model.task import Task
from tests.benchmarks.measuring import RECONCILE, Figure, interleaved, timed
from tests.support.dashboard import serve
from tests.support.workspace import Workspace, step

_TASKS = 100_000
_TASKS_A_COMMIT = 2000
_SECONDS_APART = 25
"""So they span the 30 days that are kept by default."""
_TITLES = ("Fix the rounding of the cart's total", "장바구니 합계의 반올림 고치기", "Speed up the product search")
_SEARCHES = ((), ("old-5000",), ("반올림", "777"), ("--state", "done", "--page", "1500"), ("--since", "24h"))
_TOKEN = "only-for-measuring"
_PAGES = ("/", "/history", "/history?q=반올림", "/runs/p-1", "/tasks/old-50000", "/permissions", "/tokens", "/plan")


def repeat_the_past(ws, count):
    """Archive copies of the task `model`, with other ids, titles and times, through the store itself."""
    with Reconciler(ws.root) as reconciler:
        world, store = reconciler.look(), reconciler.context.store
        model = world.find(Task, "model")

        def copy(number):
            spec = replace(model.spec, title=f"{_TITLES[number % len(_TITLES)]} {number}")
            return replace(model, id=f"old-{number}", spec=spec, since=world.now - _SECONDS_APART * (count - number))

        for first in range(0, count, _TASKS_A_COMMIT):
            with store.writing(60):
                copies = map(copy, range(first, min(count, first + _TASKS_A_COMMIT)))
                store.commit([Mutation(task, None) for task in copies], {}, world.now)
                store.checkpoint(close_segment=True)


def _history(ws):
    assert ws.json("history")["total"] == _TASKS + 1
    commands = {" ".join(("history", *words)): ["history", *words] for words in _SEARCHES} | {"status": ["status"]}
    medians = interleaved(
        5, **{name: lambda w=words: timed([RECONCILE, *w], ws.root) for name, words in commands.items()}
    )
    status = medians.pop("status")
    for name, sample in medians.items():
        detail = f"{sample.seconds / status.seconds:.1f}x status, {sample.megabytes:.0f} MB"
        yield Figure(name, sample.seconds, "s", 1, detail)


def _milliseconds(http, path):
    began = time.perf_counter()
    http.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def dashboard(scratch):
    ws = Workspace(scratch())
    ws.configure(teams={"dev": {"command": ["true"], "sandbox": "off"}})
    ws.cli("dispatch", ws.task_file("model"), "--team", "dev", "--allow-no-scope", "--wait")
    repeat_the_past(ws, _TASKS)
    yield from _history(ws)
    ws.pipeline(*(step(f"s{n}", "sleep 600" if n > 100 else "true", depends_on=[f"s{n // 3}"][:n]) for n in range(200)))
    try:
        ws.cli("run", "p")
        ws.tick_until(lambda: ws.state("p-1.s101") == "running")
        link = serve(ws, RECONCILE_WEB_TOKEN=_TOKEN)
        with httpx.Client(base_url=link, headers={"Authorization": f"Bearer {_TOKEN}"}, trust_env=False) as http:
            began = time.perf_counter()
            while "still reading" in http.get("/permissions").text:
                pass
            yield Figure("dashboard, all incidents read, once", time.perf_counter() - began, "s")
            for path in _PAGES:
                first, *later = (_milliseconds(http, path) for _ in range(21))
                yield Figure(f"dashboard {path}", statistics.median(later), "ms", detail=f"first: {first:.0f} ms")
    finally:
        ws.end_processes()
