"""Lets the commands that tests run in their own process share one job server, as the passes of one `watch` do.

Starting that Python costs more than most tests' jobs together. A command that is run as a process has its own.
"""

import os

from reconciler.process import launcher

_PER_TEST = ("HOME", "PYTEST_CURRENT_TEST")
"""Each job is told its variables, and the server reads neither of these."""


class KeptServer:
    def __init__(self):
        self._idle = []
        self._start, self._close = launcher._Server, launcher._Server.close

    def lend(self, monkeypatch):
        monkeypatch.setattr(launcher._Server, "close", lambda server: self._take_back(server))
        monkeypatch.setattr(launcher, "_Server", self._server)

    def _server(self, program, scope=()):
        if program != launcher._FOR_OWN_JOBS or scope:
            return self._start(program, scope)
        inherited = os.getpid(), _umask(), {name: value for name, value in os.environ.items() if name not in _PER_TEST}
        while server := self._next_idle():
            if server.inherited == inherited and server.process.poll() is None:
                return server
            self._close(server)
        server = self._start(program)
        server.inherited = inherited
        return server

    def _next_idle(self):
        """A forked test must leave its parent's server alone."""
        try:
            server = self._idle.pop()
        except IndexError:
            return None
        return server if server.inherited[0] == os.getpid() else None

    def _take_back(self, server):
        if hasattr(server, "inherited") and server.await_claims():
            self._idle.append(server)
        else:
            self._close(server)

    def close(self):
        while server := self._next_idle():
            self._close(server)


def _umask():
    """Asking `os.umask` would change it for a moment, under the other threads."""
    with open("/proc/self/status") as status:
        return next(line for line in status if line.startswith("Umask"))
