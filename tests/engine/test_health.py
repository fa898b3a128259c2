import os

from reconciler.engine.health import read_health, write_health
from reconciler.engine.reconciler import Reconciler


def test_a_command_that_stops_waiting_leaves_the_watch_beside_it_ticking(ws, monkeypatch):
    watch, waiter = os.getppid(), os.getpid()
    ws.tick()
    for order in ((watch, waiter), (waiter, watch)):
        (ws / "state/health.json").unlink()
        with Reconciler(ws.root) as reconciler:
            for pid, by in (*((pid, "watch") for pid in order), (waiter, "command")):
                with monkeypatch.context() as patched:
                    patched.setattr(os, "getpid", lambda pid=pid: pid)
                    write_health(reconciler, by)
            assert read_health(reconciler.context.layout).watcher_pid == watch
        assert ws.json("status")["ticking"]
