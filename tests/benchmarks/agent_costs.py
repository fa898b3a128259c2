"""What an agent's work costs us: the hook before each tool call, and reading its events."""

import json
import os
import sys
import time

from reconciler.agents.dialects import dialect_of
from reconciler.agents.tool_rules import tool_rules
from reconciler.config.compiled import Scope
from tests.agents.replaying import lines, reply
from tests.benchmarks.measuring import RECONCILE, Figure, interleaved, ratio, timed
from tests.support.workspace import Workspace


def tool_hook(scratch):
    folder = scratch()
    paths = ("src/**", "tests/**/*.py", "docs/*.{md,rst}")
    scope = Scope(paths=paths, forbidden_paths=("src/cron/**",), commands=("git diff", "pytest"), merge_policy="auto")
    (folder / "rules").write_text(json.dumps(tool_rules(scope, folder, [folder / "exchange"], sandboxed=True)))
    env = os.environ | {"RECONCILE_SCOPE": str(folder / "rules")}
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "git diff --stat && pytest -q > docs/out.md"}})
    took = interleaved(
        30,
        bare=lambda: timed([sys.executable, "-c", "pass"], folder),
        hook=lambda: timed([RECONCILE, "hook", "pre-tool-use"], folder, env=env, input=call),
    )
    yield ratio("hook pre-tool-use, against a bare Python start", took["hook"], took["bare"], 5)


def prompt_hook(scratch):
    ws = Workspace(scratch())
    for number in range(20):
        ws.cli("promise", "add", f"Follow up on item {number}")
    took = interleaved(
        30,
        bare=lambda: timed([sys.executable, "-c", "pass"], ws.root),
        hook=lambda: timed([RECONCILE, "hook", "user-prompt-submit"], ws.root, input="{}"),
    )
    yield ratio("hook user-prompt-submit, against a bare Python start", took["hook"], took["bare"], 5)


def metering(scratch):
    log = scratch() / "log"
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "a few words "}}
    piece = lines({"type": "stream_event", "event": delta, "session_id": "s" * 36, "uuid": "u" * 36})
    log.write_text("".join(piece * 100 + lines(reply(number)) for number in range(500)))
    stream = dialect_of("claude").stream(log)
    for work in (f"first look at {log.stat().st_size >> 20} MiB of Claude Code's events", "the next look"):
        began = time.process_time()
        assert stream.read({}, over=False).usage.tokens == 500 * 110
        yield Figure(work, (time.process_time() - began) * 1000, "ms")
