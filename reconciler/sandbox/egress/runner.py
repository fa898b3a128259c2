"""Starts a strict sandbox, serves its sockets, and exits as it does.

Every attempt and check waits for this to start, and most checks never use the network. So it imports the rest only when
the first connection waits in a socket's queue.
"""

import _signal  # pyright: ignore - `signal` and `socket` import enum, which takes longer than starting the sandbox.
import _socket
import _thread
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    from reconciler.sandbox.egress.policy import Journal
else:
    signal = _signal

POLICY_VARIABLE = "RECONCILE_EGRESS"
"""Holds the policy, keys included, since any user can read a command line. The sandbox does not get it."""
REFUSED = "The sandbox refused "
"""Begins each line about a refused host that it prints when the command has ended."""
SHELL_NAME = "strict-sandbox"
"""The shell that starts the command complains under this name, which tells it from a shell of the agent's own."""

_CHANNEL, _ALIVE = 100, 101
_SOCKETS_MAX = 250

# The first program in the sandbox. It is given as text, since our package may be out of sight there.
LISTEN = f"""
import _signal, _socket, posix, sys
ports, *argv = sys.argv[1:]
sockets = []
for port in ports.split(","):
    for family, address in ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1")):
        try:
            listener = _socket.socket(family)
            listener.bind((address, int(port)))
            listener.listen(1024)
            sockets.append(listener)
        except OSError:
            if family == _socket.AF_INET:
                raise
numbers = b"".join(each.fileno().to_bytes(4, sys.byteorder) for each in sockets)
channel = _socket.socket(fileno={_CHANNEL})
channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
channel.close()
_signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
_signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
posix.execv("/bin/sh", ["sh", "-c", 'exec "$@"', "{SHELL_NAME}", *argv])
"""


def _await_connection(channel: _socket.socket) -> list[int]:
    """Gives the sandbox's listening sockets."""
    passed = channel.recvmsg(1, _socket.CMSG_LEN(4 * _SOCKETS_MAX))[1]
    channel.close()
    descriptors, listening = [each for *_, data in passed for each in memoryview(data).cast("i")], select.poll()
    for descriptor in descriptors:
        listening.register(descriptor, select.POLLIN)
    listening.poll()
    return descriptors


def _serve(policy_text: str, channel: _socket.socket, journals: "list[Journal]") -> None:
    try:
        descriptors = _await_connection(channel)
        import socket

        import msgspec

        from reconciler.sandbox.egress.policy import Journal, Policy
        from reconciler.sandbox.egress.server import serve

        policy = msgspec.json.decode(policy_text, type=Policy)
        journals.append(Journal(policy.journal))
        serve(policy, journals[0], [socket.socket(fileno=descriptor) for descriptor in descriptors])
    except Exception as error:
        print(f"bwrap: the sandbox's proxy could not start: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def main(argv: list[str]) -> None:
    """`argv` starts bubblewrap, which runs LISTEN."""
    policy_text = os.environ.pop(POLICY_VARIABLE)
    ours, theirs = _socket.socketpair()
    alive, alive_writer = os.pipe()
    # A stop signals every process of the attempt. The agent keeps its network through its grace period.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sandbox = os.posix_spawn(
        argv[0],
        [argv[0], "--sync-fd", str(_ALIVE), *argv[1:]],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), _CHANNEL), (os.POSIX_SPAWN_DUP2, alive_writer, _ALIVE)],
        setsigdef=(signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ),
    )
    theirs.close()
    os.close(alive_writer)
    journals: list[Journal] = []
    _thread.start_new_thread(_serve, (policy_text, ours, journals))
    code = os.waitstatus_to_exitcode(os.waitpid(sandbox, 0)[1])
    if code < 0:
        os.read(alive, 1)  # Bubblewrap goes at the first signal. This returns when all within it have gone too.
    # A check has no journal but its log. An agent's last line must stay its own, since it says why the agent failed.
    for refusal in journals[0].refusals if journals and not journals[0].is_kept else ():
        print(f"{REFUSED}{refusal}", file=sys.stderr, flush=True)
    os._exit(code if code >= 0 else 128 - code)
